// Each warp's room for indexing genomes: NUM_TABLES of ROOM entries, for blocks of four warps.
#pragma once

#include "../../shared/markings.h"
#include "teams.h"

// They lie in shared memory if they fit, and otherwise in the call's last array.
INLINE inline GeneIndex::Entry* WarpsTables([[maybe_unused]] Reader& call) {
#if IN_SHARED_MEMORY
  __shared__ GeneIndex::Entry tables[4][NUM_TABLES * ROOM];
  return tables[threadIdx.x / 32];
#else
  return call.Result<GeneIndex::Entry>() + Warp() * NUM_TABLES * ROOM;
#endif
}
