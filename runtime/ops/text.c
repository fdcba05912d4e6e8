#include "runtime/ops/text.h"

#include "runtime/call.h"
#include "runtime/ops/table.h"

int kiln_rt_equal_strings(const kiln_call* call) {
  const kiln_string* a = kiln_call_input(call, 0);
  const kiln_string* b = kiln_call_input(call, 1);
  uint8_t* equal = kiln_call_output(call, 0);
  for (int64_t i = 0; i < kiln_call_integer(call, 0); ++i) {
    equal[i] = kiln_text_compare(a[i].text, b[i].text) == 0;
  }
  return 0;
}

int kiln_rt_join_strings(const kiln_call* call) {
  const kiln_string* a = kiln_call_input(call, 0);
  const kiln_string* b = kiln_call_input(call, 1);
  kiln_string* joined = kiln_call_output(call, 0);
  for (int64_t i = 0; i < kiln_call_integer(call, 0); ++i) {
    const size_t first = kiln_text_length(a[i].text);
    const size_t second = kiln_text_length(b[i].text);
    char* text = kiln_text_allocate(call, first + second, &joined[i]);
    if (text == NULL) return KILN_OUT_OF_MEMORY;
    __builtin_memcpy(text, a[i].text, first);
    __builtin_memcpy(text + first, b[i].text, second);
  }
  return 0;
}

// The length of the separator that starts at `text`, or 0.
static size_t separator_at(const char* text, const char* delimiter) {
  if (*delimiter == 0) return (size_t)(kiln_text_skip_spaces(text) - text);
  size_t length = 0;
  while (delimiter[length] != 0 && text[length] == delimiter[length]) ++length;
  return delimiter[length] == 0 ? length : 0;
}

// Counts the pieces, and stores them unless `pieces` is null. Gives -1 if it
// runs out of memory.
static int64_t split(const kiln_call* call, const char* text,
                     kiln_string* pieces) {
  const char* delimiter = kiln_call_input(call, 1);
  const int64_t most_splits = kiln_call_integer(call, 1);
  const char* end = text + kiln_text_length(text);
  if (*delimiter == 0) {
    text = kiln_text_skip_spaces(text);
    if (text == end) return 0;
    while (kiln_text_is_space(end[-1])) --end;
  }
  for (int64_t count = 0;; ++count) {
    const char* stop = count == most_splits ? end : text;
    while (stop < end && separator_at(stop, delimiter) == 0) ++stop;
    if (pieces != NULL &&
        kiln_text_copy(call, text, (size_t)(stop - text), &pieces[count])) {
      return -1;
    }
    if (stop == end) return count + 1;
    text = stop + separator_at(stop, delimiter);
  }
}

int kiln_rt_count_pieces(const kiln_call* call) {
  const kiln_string* strings = kiln_call_input(call, 0);
  int64_t* counts = kiln_call_output(call, 0);
  for (int64_t i = 0; i < kiln_call_integer(call, 0); ++i) {
    counts[i] = split(call, strings[i].text, NULL);
  }
  return 0;
}

int kiln_rt_split_strings(const kiln_call* call) {
  const kiln_string* strings = kiln_call_input(call, 0);
  kiln_string* pieces = kiln_call_output(call, 0);
  const int64_t width = kiln_call_integer(call, 2);
  for (int64_t i = 0; i < kiln_call_integer(call, 0) && width > 0; ++i) {
    int64_t count = split(call, strings[i].text, pieces);
    if (count < 0) return KILN_OUT_OF_MEMORY;
    while (count < width) pieces[count++] = kiln_text_string("");
    pieces += width;
  }
  return 0;
}

static char* write_code_point(char* out, int32_t code) {
  int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *out++ = (char)(more == 0 ? code : (0xFF80 >> more) | code >> 6 * more);
  while (more-- > 0) *out++ = (char)(0x80 | (code >> 6 * more & 0x3F));
  return out;
}

int kiln_rt_change_case(const kiln_call* call) {
  const kiln_string* strings = kiln_call_input(call, 0);
  const int32_t* changes = kiln_call_input(call, 1);
  kiln_string* results = kiln_call_output(call, 0);
  for (int64_t i = 0; i < kiln_call_integer(call, 0); ++i) {
    const char* text = strings[i].text;
    char* out =
        kiln_text_allocate(call, 2 * kiln_text_length(text), &results[i]);
    if (out == NULL) return KILN_OUT_OF_MEMORY;
    while (*text != 0) {
      const char* start = text;
      const int32_t code = kiln_text_next(&text);
      const int32_t* change = kiln_text_last_pair(
          changes, (size_t)kiln_call_integer(call, 1), code);
      if (change[0] == code) {
        out = write_code_point(out, change[1]);
      } else {
        while (start < text) *out++ = *start++;
      }
    }
    *out = 0;
  }
  return 0;
}
