// Each genome's outputs [P, O, padded rows], for a loss of the user's own.
#include "rows.h"

KERNEL(128, outputs) {
  Reader call(launch);
  const Genomes genomes(call);
  const Rows rows(call);
  Few* results = call.Result<Few>();
  const Chunk chunk(rows, call);
  if (chunk.genome >= genomes.size) return;
  const int num_outputs = genomes.slots.num_outputs;
  ThroughRows(genomes, rows, chunk, [&](const Few* own, int at) INLINE {
    for (int o = 0; o < num_outputs; ++o)
      results[(chunk.genome * num_outputs + o) * chunk.stride + at] = own[o];
  });
}
