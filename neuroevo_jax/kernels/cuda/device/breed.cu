// A warp gives each child its genes. Then a thread for each child changes its structure.
#include "../../shared/breeding.h"
#include "tables.h"

KERNEL(128, inherit) {
  Reader call(launch);
  const BreedTask task(call);
  GeneFinder<ByWarp> finder(WarpsTables(call), ROOM);
  for (int64_t i = Warp(); i < task.size; i += NumThreads() / 32) task.Inherit(i, finder);
}

KERNEL(64, restructure) {
  Reader call(launch);
  const BreedTask task(call);
  const int64_t child = SpreadItem(call.Count(), task.size);
  if (child >= 0) task.Restructure(child);
}
