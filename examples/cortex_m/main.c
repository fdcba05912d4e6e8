/* Reads a handwritten digit. The weights and the image stay in flash. */
#include <stddef.h>

#include "classifier.h"
#include "startup.h"

enum { DIGITS = 10 };

extern const float image[28 * 28]; /* in image.s, for want of a camera */

static char workspace[classifier_WORKSPACE_SIZE];

int main(void) {
  classifier_model model;
  float probabilities[DIGITS];
  const classifier_inputs inputs = {.image = image};
  classifier_outputs outputs = {.probabilities = probabilities};
  if (classifier_init(&model, classifier_weights, classifier_WEIGHTS_SIZE) !=
          KILN_OK ||
      classifier_run(&model, &inputs, &outputs, workspace, NULL) != KILN_OK) {
    print("the model failed\n");
    return 1;
  }

  int best = 0;
  for (int digit = 1; digit < DIGITS; ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  const char answer[] = {(char)('0' + best), '\n', '\0'};
  print("the digit is ");
  print(answer);
  return 0;
}
