// The sum [P, chunks] of each genome's losses over each chunk of rows.
#include "rows.h"

KERNEL(128, loss) {
  Reader call(launch);
  const Genomes genomes(call);
  const LossTask task(genomes, call);
  float* sums = call.Result<float>();
  const Chunk chunk(task, call);
  if (chunk.genome >= genomes.size) return;
  const Few* targets = reinterpret_cast<const Few*>(task.y);
  const Few* shares = reinterpret_cast<const Few*>(task.weights);
  float total = 0;
  ThroughRows(genomes, task, chunk, [&](const Few* outputs, int at) INLINE {
    const int count = std::clamp<int64_t>(task.num_rows - int64_t{at} * ROWS, 0, ROWS);
    const Few* own_shares = task.is_weighted ? shares + at : nullptr;
    total += task.BlockLosses(outputs, targets + at, chunk.stride, own_shares, count);
  });
  total = ByWarp::Sum(total);
  if (Lane() == 0) sums[Warp()] = total;
}
