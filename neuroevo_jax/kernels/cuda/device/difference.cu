// A warp moves each child along the difference of two donors.
#include "tables.h"

KERNEL(128, difference) {
  Reader call(launch);
  const DifferenceTask task(call);
  GeneIndex::Entry* tables = WarpsTables(call);
  GeneFinder<ByWarp> added(tables, ROOM), taken(tables + ROOM, ROOM);
  for (int64_t child = Warp(); child < task.children.size; child += NumThreads() / 32)
    task.Move(child, added, taken);
}
