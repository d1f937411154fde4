// A warp takes one genome through a chunk of rows, ROWS to a lane at a time.
//
// Every table of rows is padded to whole tiles, each of which is one step of a warp.
#pragma once

#include "../../shared/genomes.h"
#include "../../shared/losses.h"
#include "teams.h"
#include "values.h"

using Few = Block<ROWS>;

// Its bounds count `Few`s.
struct Chunk {
  int64_t genome;
  int first, end, stride;

  INLINE Chunk(const Rows& rows, Reader& call)
      : stride((rows.num_rows + 32 * ROWS - 1) / (32 * ROWS) * 32) {
    const int64_t size = call.Count() / ROWS, num_chunks = call.Count();
    genome = Warp() / num_chunks, first = Warp() % num_chunks * size;
    end = std::min<int64_t>(first + size, stride);
  }
};

#if IS_DENSE
using Genomes = Matrices;

// One layer with few inputs and outputs: rows stay in registers, and columns lie in shared memory.
template <typename Use>
INLINE inline void ThroughRows(const Matrices& genomes, const Rows& rows, Chunk chunk, Use use) {
  constexpr int kInputs = kSlots.num_inputs, kOutputs = kSlots.num_outputs;
  constexpr int kHeight = kInputs + 1 + kOutputs, kMaxWidth = kSlots.max_hidden;
  struct alignas(16) Column {
    float of[kHeight];
  };
  __shared__ Column of_warps[4][kMaxWidth];
  Column* columns = of_warps[threadIdx.x / 32];
  const Activation activation = genomes.activation;
  const float* weights = genomes.weights + chunk.genome * kHeight * kMaxWidth;
  for (int gene = Lane(); gene < kHeight * kMaxWidth; gene += 32) {
    const int row = gene / kMaxWidth;
    columns[gene % kMaxWidth].of[row] = (row > kInputs ? 1 : activation.Factor()) * weights[gene];
  }
  __syncwarp();
  const int width = genomes.Width(chunk.genome, 0);
  for (int at = chunk.first + Lane(); at < chunk.end; at += 32) {
    Few x[kInputs], outputs[kOutputs] = {};
    UNROLL for (int i = 0; i < kInputs; ++i) {
      x[i] = reinterpret_cast<const Few*>(rows.x)[int64_t{i} * chunk.stride + at];
    }
    UNROLL_NODES
    for (int node = 0; node < width; ++node) {
      const Column column = columns[node];
      Few sums, values;
      UNROLL for (int row = 0; row < ROWS; ++row) {
        sums.of[row] = column.of[kInputs];
        UNROLL for (int i = 0; i < kInputs; ++i) sums.of[row] += column.of[i] * x[i].of[row];
      }
      Activate(activation.function, 1, genomes.programs, sums, values);
      UNROLL for (int o = 0; o < kOutputs; ++o) {
        const float weight = column.of[kInputs + 1 + o];
        // A weight of zero is no link, which matters only if a value may not be finite.
        if (!activation.IsBounded() && weight == 0) continue;
        UNROLL for (int row = 0; row < ROWS; ++row) outputs[o].of[row] += weight * values.of[row];
      }
    }
    use(outputs, at);
  }
}
#else
using Genomes = Networks;

template <typename Use>
INLINE inline void ThroughRows(const Networks& networks, const Rows& rows, Chunk chunk, Use use) {
  constexpr int kFirstResult = kSlots.first_result();
  const Network network = networks.Packed(chunk.genome);
  Few local[kNumLocal];
  for (int at = chunk.first + Lane(); at < chunk.end; at += 32) {
    const LocalValues<ROWS> values{local, reinterpret_cast<const Few*>(rows.x) + at, chunk.stride};
    network.Propagate(values, networks.programs);
    use(&values.Own(kFirstResult), at);
  }
}
#endif
