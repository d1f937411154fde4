// Species, in the order of the kernels below. A warp places a genome; only founding is in sequence.
#include "../../shared/species.h"
#include "teams.h"

static_assert(sizeof(Representative) == REPRESENTATIVE_BYTES);

struct Species : Speciation {
  int* counts;               // the species after the first founding, and after the second
  GeneIndex::Entry* tables;  // [num_slots, ROOM]

  INLINE explicit Species(Reader&& call) : Speciation(call) {
    counts = call.Result<int>(), known = call.Result<Representative>();
    tables = call.Result<GeneIndex::Entry>();
  }

  void Add(int slot, const MarkedGenes& among, int64_t genome) const {
    Represent<ByBlock>(slot, among, genome, tables + int64_t{slot} * ROOM, ROOM);
  }

  // Read by all lanes before one of them writes it.
  bool IsOpen(int64_t genome) const {
    return genome < genes.size && __ballot_sync(~0u, !placed[genome]);
  }

  // One block goes through the unplaced genomes before `end`, none of which is near the first
  // `count` species.
  int FoundInOrder(int count, int end) const {
    __shared__ int founder;
    const int checked = count;
    for (int64_t base = 0; base < end && count < num_slots; base += blockDim.x) {
      const int64_t own = base + threadIdx.x;
      bool is_open = own < end && !placed[own];
      for (int first = checked; __syncthreads_or(is_open); first = count++) {
        if (threadIdx.x == 0) founder = genes.size;
        for (unsigned open = __ballot_sync(~0u, is_open); open; open &= open - 1) {
          const int lane = __ffs(open) - 1;
          if (JoinFirstNear<ByWarp>(own - Lane() + lane, first, count) && lane == Lane())
            is_open = false;
        }
        if (!__syncthreads_or(is_open) || count == num_slots) break;
        if (is_open) atomicMin(&founder, int(own));
        __syncthreads();
        if (own == founder) Found(own, count), is_open = false;
        Add(count, genes, founder);
      }
    }
    return count;
  }
};

KERNEL(128, index_old) {
  const Species task{Reader(launch)};
  if (int(blockIdx.x) < task.num_old) task.Add(blockIdx.x, task.old, blockIdx.x);
}

KERNEL(128, join_old) {
  const Species task{Reader(launch)};
  if (Warp() < task.genes.size) task.JoinFirstNear<ByWarp>(Warp(), 0, task.num_old);
}

// The first few genomes found most species, and the rest can then join those side by side.
KERNEL(1024, found_first) {
  const Species task{Reader(launch)};
  const int count = task.FoundInOrder(task.num_old, std::min<int64_t>(task.genes.size, 1024));
  if (threadIdx.x == 0) task.counts[0] = count;
}

KERNEL(128, join_new) {
  const Species task{Reader(launch)};
  if (task.counts[0] > task.num_old && task.IsOpen(Warp()))
    task.JoinFirstNear<ByWarp>(Warp(), task.num_old, task.counts[0]);
}

KERNEL(1024, found_rest) {
  const Species task{Reader(launch)};
  const int count = task.FoundInOrder(task.counts[0], task.genes.size);
  if (threadIdx.x == 0) task.counts[1] = count;
}

KERNEL(128, join_rest) {
  const Species task{Reader(launch)};
  if (task.IsOpen(Warp()) && !task.JoinFirstNear<ByWarp>(Warp(), task.counts[0], task.counts[1]))
    task.JoinNearest<ByWarp>(Warp(), task.counts[1]);
}
