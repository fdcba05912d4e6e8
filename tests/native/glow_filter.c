/* Uses the dynamic API: reads the mutable area from standard input, runs the
 * bundle as often as the argument says, and writes the area back. Without an
 * argument, prints the area's size and its symbols. */
#include "check.h"

typedef struct BundleConfig BundleConfig;
typedef struct SymbolTableEntry SymbolTableEntry;
#include "net.h"

#if defined(NET_MEM_ALIGN) || defined(GLOW_MEM_ALIGN) || defined(GLOW_GET_ADDR)
#error "the dynamic API has none of the static one's macros"
#endif

static uint8_t* allocate(const BundleConfig* config, uint64_t size) {
  return (uint8_t*)aligned_alloc(config->alignment, size);
}

int main(int argc, char** argv) {
  const BundleConfig* config = &net_config;
  const size_t size = config->mutableWeightVarsMemSize;
  if (argc == 1) {
    printf("%zu\n", size);
    for (uint64_t i = 0; i < config->numSymbols; ++i) {
      const SymbolTableEntry* entry = &config->symbolTable[i];
      printf("%s %d %d\n", entry->name, (int)entry->offset, (int)entry->size);
    }
    return 0;
  }
  uint8_t* constants = allocate(config, config->constantWeightVarsMemSize);
  uint8_t* tensors = allocate(config, size);
  uint8_t* activations = allocate(config, config->activationsMemSize);
  FILE* weights = fopen("net.weights.bin", "rb");
  CHECK(weights &&
        fread(constants, config->constantWeightVarsMemSize, 1, weights));
  CHECK(fgetc(weights) == EOF && fread(tensors, size, 1, stdin));
  for (long calls = strtol(argv[1], NULL, 10); calls > 0; --calls) {
    CHECK(net(constants, tensors, activations) == GLOW_SUCCESS);
  }
  CHECK(fwrite(tensors, size, 1, stdout));
  fclose(weights);
  free(constants);
  free(tensors);
  free(activations);
  return 0;
}
