// A thread plays one whole trial of double pole.
#include "../../shared/poles.h"
#include "values.h"

KERNEL(128, balance) {
  Reader call(launch);
  const BalanceTask task(call);
  const int64_t item = SpreadItem(call.Count(), task.networks.size * task.num_starts);
  if (item < 0) return;
  Block<1> values[kSlots.size()];
  task.Balance(values, item / task.num_starts, item % task.num_starts);
}
