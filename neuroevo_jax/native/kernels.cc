// The entry points for `jax.ffi`. Their Python callers check the shapes and types of the arrays.

#include "backward.h"
#include "breeding.h"
#include "forward.h"
#include "matrices.h"
#include "poles.h"
#include "sorting.h"

namespace {

// A call's arrays, in order.
class Call {
 public:
  Call(ffi::RemainingArgs arguments, ffi::RemainingRets results, ffi::Span<const int32_t> sizes)
      : arguments_(arguments), results_(results), sizes_(sizes) {}

  template <typename T>
  T* Argument() {
    last_ = arguments_.get<ffi::AnyBuffer>(num_arguments_++)->dimensions();
    return static_cast<T*>(arguments_.get<ffi::AnyBuffer>(num_arguments_ - 1)->untyped_data());
  }
  // Of the argument that was read last.
  int64_t Length(int axis) const { return last_[axis]; }
  int64_t NumElements() const {
    return std::accumulate(last_.begin(), last_.end(), int64_t{1}, std::multiplies<>());
  }

  template <typename T>
  T* Result() {
    return static_cast<T*>(results_.get<ffi::AnyBuffer>(num_results_++).value()->untyped_data());
  }
  int32_t Size() { return sizes_[num_sizes_++]; }

 private:
  ffi::RemainingArgs arguments_;
  ffi::RemainingRets results_;
  ffi::Span<const int32_t> sizes_;
  ffi::Span<const int64_t> last_;
  size_t num_arguments_ = 0, num_results_ = 0, num_sizes_ = 0;
};

ffi::Future Done() {
  ffi::Promise promise;
  ffi::Future future(promise);
  promise.SetAvailable();
  return future;
}

Activation ReadActivation(Call& call) {
  Activation read{static_cast<Function>(call.Size()), 0};
  int32_t bits = call.Size();
  std::memcpy(&read.gain, &bits, sizeof(float));
  return read;
}

// The arrays and sizes that `packet` of each genome type lists.
int64_t Read(Call& call, Matrices& genomes) {
  genomes = {call.Argument<float>(),
             call.Argument<int32_t>(),
             {call.Size(), call.Size(), call.Size()},
             call.Size(),
             ReadActivation(call)};
  return call.Length(0);
}

int64_t Read(Call& call, Graphs& genomes) {
  genomes = {call.Argument<float>(),
             call.Argument<int32_t>(),
             call.Argument<int32_t>(),
             call.Argument<int32_t>(),
             call.Argument<int32_t>(),
             call.Argument<uint8_t>(),
             call.Argument<int32_t>(),
             call.Size(),
             {call.Size(), call.Size(), call.Size()},
             call.Size() != 0,
             call.Size(),
             ReadActivation(call),
             {}};
  for (int each = 0; each < genomes.num_choices; ++each)
    genomes.choices[each] = ReadActivation(call);
  return call.Length(0);
}

MarkedGenes ReadMarked(Call& call) {
  return {call.Argument<float>(), call.Argument<int32_t>(), call.Argument<int32_t>(),
          static_cast<int>(call.Length(1))};
}

LossTask ReadLossTask(Call& call) {
  LossTask task{};
  task.scale = call.Argument<float>(), task.offset = call.Argument<float>();
  task.x = call.Argument<float>(), task.y = call.Argument<float>();
  task.num_rows = call.Length(1), task.loss = static_cast<Loss>(call.Size());
  task.weights = call.Argument<float>();
  if (call.Length(0) == 0) task.weights = nullptr;
  task.means = call.Result<float>();
  return task;
}

template <typename Genomes>
ffi::Future LossKernel(ffi::ThreadPool pool, Call call) {
  Genomes genomes;
  int64_t size = Read(call, genomes);
  LossTask task = ReadLossTask(call);
  return (AreMany(task.num_rows) ? MeanLosses<kWide, Genomes>
                                 : MeanLosses<1, Genomes>)(pool, genomes, size, task);
}

ffi::Future GradientKernel(ffi::ThreadPool pool, Call call) {
  Matrices genomes;
  int64_t size = Read(call, genomes);
  LossTask task = ReadLossTask(call);
  return (AreMany(task.num_rows) ? Gradients<kWide> : Gradients<1>)(pool, genomes, size, task,
                                                                    call.Result<float>());
}

template <typename Genomes>
ffi::Future StepKernel(ffi::ThreadPool pool, Call call) {
  Genomes genomes;
  int64_t size = Read(call, genomes);
  StepTask task{};
  task.state = call.Argument<float>(), task.state_size = call.Length(2);
  task.x = call.Argument<float>(), task.share_x = call.Length(0) == 1,
  task.num_rows = call.Length(1);
  task.next_state = call.Result<float>(), task.outputs = call.Result<float>();
  return (AreMany(task.num_rows) ? Step<kWide, Genomes> : Step<1, Genomes>)(pool, genomes, size,
                                                                            task);
}

ffi::Future BreedKernel(ffi::ThreadPool pool, Call call) {
  Graphs shape;
  int64_t num_parents = Read(call, shape);
  auto writable = [](auto* array) { return const_cast<std::decay_t<decltype(*array)>*>(array); };
  Population old{writable(shape.weights),     writable(shape.num_hidden), writable(shape.num_genes),
                 writable(shape.sources),     writable(shape.targets),    writable(shape.active),
                 writable(shape.activations), call.Argument<int32_t>(),   call.Argument<int32_t>()};
  Rates rates = *call.Argument<Rates>();
  const int32_t *parents = call.Argument<int32_t>(), *mates = call.Argument<int32_t>();
  const uint8_t* may_mutate = call.Argument<uint8_t>();
  const float *gene_rates = call.Argument<float>(), *steps = call.Argument<float>();
  const Seeds* seeds = call.Argument<Seeds>();
  int64_t size = call.Length(0);
  Population children{call.Result<float>(),   call.Result<int32_t>(), call.Result<int32_t>(),
                      call.Result<int32_t>(), call.Result<int32_t>(), call.Result<uint8_t>(),
                      call.Result<int32_t>(), call.Result<int32_t>(), call.Result<int32_t>()};
  bool* held_back = call.Result<bool>();
  return ShareOut(pool, size, 32, size * 2.0 * shape.max_links, [=] {
    return [=, finder = GeneFinder()](int64_t first, int64_t end) mutable {
      for (int64_t i = first; i < end; ++i) {
        int64_t parent = Place(parents[i], num_parents);
        int64_t mate = Place(mates[i], num_parents);
        Child child(shape, old, parent, children, i);
        if (mate != parent) child.Cross(old, mate, seeds[i].crossing, rates, finder);
        held_back[2 * i] = held_back[2 * i + 1] = false;
        if (!may_mutate[i]) continue;
        child.MutateWeights(seeds[i].weights, gene_rates[i], steps[i], rates);
        child.ToggleLinks(seeds[i].toggling, rates);
        child.Shrink(seeds[i].growth, rates);
        child.ChangeActivation(seeds[i].growth, rates);
        child.Grow(seeds[i].growth, rates, held_back + 2 * i);
      }
    };
  });
}

ffi::Future DifferenceKernel(ffi::ThreadPool pool, Call call) {
  MarkedGenes children = ReadMarked(call), donors = ReadMarked(call);
  int64_t num_donors = call.Length(0);
  const int32_t *plus = call.Argument<int32_t>(), *minus = call.Argument<int32_t>();
  const float* scales = call.Argument<float>();
  float* weights = call.Result<float>();
  return ShareOut(pool, call.Length(0), 32, call.Length(0) * 0.5 * children.max_links, [=] {
    return [=, added = GeneFinder(), taken = GeneFinder()](int64_t first, int64_t end) mutable {
      for (int64_t i = first; i < end; ++i) {
        const int64_t start = i * children.max_links;
        std::copy_n(children.weights + start, children.max_links, weights + start);
        if (scales[i] == 0) continue;
        added.Open(donors, Place(plus[i], num_donors));
        taken.Open(donors, Place(minus[i], num_donors));
        for (int gene = 0; gene < children.NumGenes(i); ++gene) {
          int32_t marking = children.markings[start + gene];
          int64_t one = added.Find(marking, gene), other = taken.Find(marking, gene);
          if (one < 0 || other < 0) continue;
          weights[start + gene] += scales[i] * (donors.weights[one] - donors.weights[other]);
        }
      }
    };
  });
}

// Calls `make(breeder, index, weights)` for each of `size` children of the `parents`.
template <typename Make>
ffi::Future MakeMatrices(ffi::ThreadPool pool, Call& call, Matrices parents, int64_t num_parents,
                         Make make) {
  const int64_t size = call.Length(0), num_genes = parents.NumRows() * parents.MaxWidth();
  float* children = call.Result<float>();
  return ShareOut(pool, size, 32, size * 0.5 * num_genes, [=] {
    return [=, breeder = MatrixBreeder(parents, num_parents)](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) make(breeder, i, children + i * num_genes);
    };
  });
}

ffi::Future SpliceKernel(ffi::ThreadPool pool, Call call) {
  Matrices parents;
  int64_t size = Read(call, parents);
  const int32_t *left = call.Argument<int32_t>(), *right = call.Argument<int32_t>();
  const int32_t *cut = call.Argument<int32_t>(), *start = call.Argument<int32_t>();
  return MakeMatrices(pool, call, parents, size, [=](auto& breeder, int64_t i, float* child) {
    breeder.Splice(left[i], right[i], cut[i], start[i], child);
  });
}

ffi::Future RedrawKernel(ffi::ThreadPool pool, Call call) {
  Matrices parents;
  int64_t size = Read(call, parents);
  RedrawRates rates = *call.Argument<RedrawRates>();
  const Seed* seeds = call.Argument<Seed>();
  return MakeMatrices(pool, call, parents, size, [=](auto& breeder, int64_t i, float* child) {
    breeder.RedrawWeights(i, seeds[i], rates, child);
  });
}

ffi::Future MoveKernel(ffi::ThreadPool pool, Call call) {
  Matrices parents;
  int64_t size = Read(call, parents), num_genes = parents.NumRows() * parents.MaxWidth();
  StepRates rates = *call.Argument<StepRates>();
  const Seed* seeds = call.Argument<Seed>();
  const float *gene_rates = call.Argument<float>(), *steps = call.Argument<float>();
  const int32_t* widths = call.Argument<int32_t>();
  const uint8_t* may_mutate = call.Argument<uint8_t>();
  return MakeMatrices(pool, call, parents, size, [=](auto& breeder, int64_t i, float* child) {
    if (may_mutate[i]) {
      breeder.Step(i, seeds[i], gene_rates[i], steps[i], widths[i], rates, child);
    } else {
      std::copy_n(parents.weights + i * num_genes, num_genes, child);
    }
  });
}

ffi::Future MatrixDifferenceKernel(ffi::ThreadPool pool, Call call) {
  Matrices donors;
  int64_t size = Read(call, donors), num_genes = donors.NumRows() * donors.MaxWidth();
  const float* weights = call.Argument<float>();
  const int32_t* widths = call.Argument<int32_t>();
  const int32_t *plus = call.Argument<int32_t>(), *minus = call.Argument<int32_t>();
  const float* scales = call.Argument<float>();
  return MakeMatrices(pool, call, donors, size, [=](auto& breeder, int64_t i, float* child) {
    breeder.AddDifference(weights + i * num_genes, widths[i], plus[i], minus[i], scales[i], child);
  });
}

ffi::Future BitsKernel(ffi::ThreadPool, Call call) {
  const uint8_t* flags = call.Argument<uint8_t>();
  uint16_t* words = call.Result<uint16_t>();
  for (int64_t genome = 0, size = call.Length(1); genome < call.Length(0); ++genome)
    PackBits(flags + genome * size, size, words + genome * ((size + 15) / 16));
  return Done();
}

ffi::Future SpeciesKernel(ffi::ThreadPool pool, Call call) {
  auto task = std::make_shared<Speciation>();
  task->population = ReadMarked(call), task->size = call.Length(0);
  MarkedGenes representatives = ReadMarked(call);
  task->num_slots = call.Length(0);
  int64_t num_old = std::min<int64_t>(*call.Argument<int32_t>(), task->num_slots);
  task->threshold = *call.Argument<float>(), task->coefficient = *call.Argument<float>();
  task->slots = call.Result<int32_t>(), task->placed = call.Result<bool>();
  for (int64_t slot = 0; slot < num_old; ++slot) task->known.emplace_back(representatives, slot);
  auto join_old_species = [task](int64_t first, int64_t end) {
    for (int64_t genome = first; genome < end; ++genome) task->JoinFirstNear(genome, 0);
  };
  return ShareOut(
      pool, task->size, 32, task->size * 20.0 * num_old, [=] { return join_old_species; },
      [task] { task->PlaceTheRest(); });
}

// The distinct markings among the members' enabled links, and each member's number of those.
ffi::Future CountKernel(ffi::ThreadPool, Call call) {
  MarkedGenes genes = ReadMarked(call);
  const uint8_t *active = call.Argument<uint8_t>(), *members = call.Argument<uint8_t>();
  int32_t *num_distinct = call.Result<int32_t>(), *num_links = call.Result<int32_t>();
  MarkingSet seen;
  for (int64_t genome = 0; genome < call.Length(0); ++genome) {
    int count = 0, size = members[genome] ? genes.NumGenes(genome) : 0;
    for (int64_t gene = genome * genes.max_links; gene < genome * genes.max_links + size; ++gene) {
      if (active[gene]) seen.Insert(genes.markings[gene]), ++count;
    }
    num_links[genome] = count;
  }
  *num_distinct = seen.size();
  return Done();
}

// States [..., 6] and forces [...].
ffi::Future PolesKernel(ffi::ThreadPool, Call call) {
  const float *states = call.Argument<float>(), *forces = call.Argument<float>();
  float* results = call.Result<float>();
  for (int64_t first = 0, size = call.NumElements(); first < size; first += kLanes) {
    const int count = std::min<int64_t>(kLanes, size - first);
    float columns[7][kLanes] = {};
    for (int lane = 0; lane < count; ++lane) {
      for (int i = 0; i < 6; ++i) columns[i][lane] = states[(first + lane) * 6 + i];
      columns[6][lane] = forces[first + lane];
    }
    Carts carts;
    Floats force;
    std::memcpy(carts.data(), columns, sizeof(carts));
    std::memcpy(&force, columns[6], sizeof(force));
    std::memcpy(columns, Push(carts, force).data(), sizeof(carts));
    for (int lane = 0; lane < count; ++lane) {
      for (int i = 0; i < 6; ++i) results[(first + lane) * 6 + i] = columns[i][lane];
    }
  }
  return Done();
}

template <typename Genomes>
ffi::Future BalanceKernel(ffi::ThreadPool pool, Call call) {
  Genomes genomes;
  int64_t size = Read(call, genomes);
  BalanceTask task{call.Argument<float>(), call.Argument<float>(), *call.Argument<int32_t>(),
                   call.Argument<float>(), call.Length(0),         call.Result<int32_t>(),
                   call.Result<float>()};
  return BalanceAll(pool, genomes, size, task);
}

ffi::Future OrderKernel(ffi::ThreadPool, Call call) {
  const uint32_t* keys = call.Argument<uint32_t>();
  StableOrder(keys, call.Length(0), call.Result<int32_t>());
  return Done();
}

ffi::Future RanksKernel(ffi::ThreadPool, Call call) {
  const int32_t* levels = call.Argument<int32_t>();
  ChainRanks(levels, call.Length(0), call.Result<int32_t>());
  return Done();
}

template <ffi::Future (*kKernel)(ffi::ThreadPool, Call)>
ffi::Future Enter(ffi::ThreadPool pool, ffi::RemainingArgs arguments, ffi::RemainingRets results,
                  ffi::Span<const int32_t> sizes) {
  return kKernel(pool, Call(arguments, results, sizes));
}

}  // namespace

#define KERNEL(name, function)                              \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(name, Enter<function>,      \
                                ffi::Ffi::Bind()            \
                                    .Ctx<ffi::ThreadPool>() \
                                    .RemainingArgs()        \
                                    .RemainingRets()        \
                                    .Attr<ffi::Span<const int32_t>>("sizes"))

#pragma GCC visibility push(default)
KERNEL(matrix_loss, LossKernel<Matrices>);
KERNEL(matrix_gradient, GradientKernel);
KERNEL(graph_loss, LossKernel<Graphs>);
KERNEL(matrix_step, StepKernel<Matrices>);
KERNEL(graph_step, StepKernel<Graphs>);
KERNEL(matrix_splice, SpliceKernel);
KERNEL(matrix_redraw, RedrawKernel);
KERNEL(matrix_move, MoveKernel);
KERNEL(matrix_difference, MatrixDifferenceKernel);
KERNEL(pack_bits, BitsKernel);
KERNEL(graph_breed, BreedKernel);
KERNEL(graph_difference, DifferenceKernel);
KERNEL(graph_species, SpeciesKernel);
KERNEL(graph_count, CountKernel);
KERNEL(matrix_balance, BalanceKernel<Matrices>);
KERNEL(graph_balance, BalanceKernel<Graphs>);
KERNEL(push_poles, PolesKernel);
KERNEL(stable_order, OrderKernel);
KERNEL(chain_ranks, RanksKernel);

// How many of the builds in `build.FLAGS` this processor can run. Only the first is asked.
extern "C" int num_usable_builds() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 1;
  bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? 3 : 2;
#else
  return 1;
#endif
}
#pragma GCC visibility pop
