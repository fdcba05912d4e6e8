// What the string operators need of a C library.
#ifndef KILN_RUNTIME_OPS_TEXT_H_
#define KILN_RUNTIME_OPS_TEXT_H_

#include <stddef.h>
#include <stdint.h>

#include "runtime/call.h"

static inline size_t kiln_text_length(const char* text) {
  size_t length = 0;
  while (text[length] != 0) ++length;
  return length;
}

// By bytes, which for UTF-8 is also by code points.
static inline int kiln_text_compare(const char* a, const char* b) {
  for (; *a != 0 && *a == *b; ++a) ++b;
  return (unsigned char)*a - (unsigned char)*b;
}

static inline int kiln_text_is_space(char c) {
  return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline const char* kiln_text_skip_spaces(const char* text) {
  while (kiln_text_is_space(*text)) ++text;
  return text;
}

static inline kiln_string kiln_text_string(const char* text) {
  kiln_string string = {.bits = 0};
  string.text = text;
  return string;
}

// Points `string` at room for `length` bytes and a NUL, or gives null.
static inline char* kiln_text_allocate(const kiln_call* call, size_t length,
                                       kiln_string* string) {
  char* text = kiln_call_allocate(call, length + 1);
  if (text != NULL) text[length] = 0;
  *string = kiln_text_string(text);
  return text;
}

static inline int kiln_text_copy(const kiln_call* call, const char* text,
                                 size_t length, kiln_string* string) {
  char* copy = kiln_text_allocate(call, length, string);
  if (copy == NULL) return KILN_OUT_OF_MEMORY;
  __builtin_memcpy(copy, text, length);
  return 0;
}

// Steps over a code point. A byte that starts none gives -1.
static inline int32_t kiln_text_next(const char** text) {
  const unsigned char* bytes = (const unsigned char*)(*text)++;
  if (bytes[0] < 0x80) return bytes[0];
  if (bytes[0] < 0xC2 || bytes[0] > 0xF4) return -1;
  const int more = 1 + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
  int32_t code = bytes[0] & (0x3F >> more);
  for (int k = 1; k <= more; ++k) {
    if ((bytes[k] & 0xC0) != 0x80) return -1;
    code = code << 6 | (bytes[k] & 0x3F);
  }
  if (code < (more == 3 ? 0x10000 : more == 2 ? 0x800 : 0)) return -1;
  *text += more;
  return code;
}

// Of one or more sorted pairs, the last that starts at or below `code`, or else
// the first.
static inline const int32_t* kiln_text_last_pair(const int32_t* pairs,
                                                 size_t count, int32_t code) {
  for (; count > 1; count -= count / 2) {
    if (pairs[count / 2 * 2] <= code) pairs += count / 2 * 2;
  }
  return pairs;
}

#endif  // KILN_RUNTIME_OPS_TEXT_H_
