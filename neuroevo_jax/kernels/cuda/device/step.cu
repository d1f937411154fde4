// A thread takes one network through one step or one whole sequence.
#include "../../shared/steps.h"
#include "values.h"

KERNEL(128, step) {
  Reader call(launch);
  const StepTask task(call);
  const int64_t item = SpreadItem(call.Count(), task.networks.size * task.num_rows);
  if (item < 0) return;
  Block<1> local[kNumLocal];
  LocalValues<1> values{local};
  auto take_inputs = [&](const float* x, int64_t) {
    values.inputs = reinterpret_cast<const Block<1>*>(x);
  };
  task.Run(values, take_inputs, item / task.num_rows, item % task.num_rows, 1);
}
