/* For test programs that are both C99 and C++. */
#ifndef KILN_TESTS_NATIVE_CHECK_H_
#define KILN_TESTS_NATIVE_CHECK_H_

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) check((condition) != 0, #condition, __LINE__)

static inline void check(int holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: expected %s\n", line, condition);
  exit(1);
}

static inline char* read_file(const char* path, size_t* size) {
  FILE* file = fopen(path, "rb");
  char* bytes;
  CHECK(file && fseek(file, 0, SEEK_END) == 0);
  *size = (size_t)ftell(file);
  bytes = (char*)malloc(*size);
  CHECK(fseek(file, 0, SEEK_SET) == 0 && fread(bytes, *size, 1, file) == 1);
  fclose(file);
  return bytes;
}

#endif /* KILN_TESTS_NATIVE_CHECK_H_ */
