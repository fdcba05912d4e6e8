#include <stdio.h>

typedef float Vector __attribute__((vector_size(16)));

int main(void) {
  volatile Vector lanes = {1, 2, 3, 4};
  const Vector squares = lanes * lanes;
  printf("%g\n", squares[0] + squares[1] + squares[2] + squares[3]);
  return 0;
}
