#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <queue>
#include <utility>
#include <vector>

#include "compiler/wasm/order.h"

namespace kiln::wasm {
namespace {

constexpr ValueType kTypes[] = {ValueType::kV128, ValueType::kI32,
                                ValueType::kI64, ValueType::kF32,
                                ValueType::kF64};
constexpr int kTypeCount = std::size(kTypes);
constexpr int kPoolCount = 3 * kTypeCount;
constexpr int kBriefSteps = 100;

// The steps between which a local holds a value.
struct Life {
  int first = -1;
  int last = -1;
  int reads = 0;
  std::vector<int> writes;
};

std::vector<Life> Lives(const Steps& steps) {
  const auto count = static_cast<int>(steps.list.size());
  std::vector<int> ends(count);
  std::vector<int> open;
  for (int at = 0; at < count; ++at) {
    const Code code = steps.list[at].code;
    if (code == kLoop || code == kIf) open.push_back(at);
    if (code != kEnd) continue;
    ends[open.back()] = at;
    open.pop_back();
  }
  std::vector<Life> lives(steps.locals.size());
  for (int at = 0; at < count; ++at) {
    const Step& step = steps.list[at];
    if (step.code == kLoop) open.push_back(at);
    if (!open.empty() && ends[open.back()] == at) open.pop_back();
    if (step.local < 0) continue;
    Life& life = lives[step.local];
    if (life.first < 0) life.first = at;
    // A loop that starts later needs the value in all its rounds.
    const auto loop = std::ranges::upper_bound(open, life.first);
    life.last = std::max(life.last, loop == open.end() ? at : ends[*loop]);
    if (step.code == kLocalGet) {
      ++life.reads;
    } else {
      life.writes.push_back(at);
    }
  }
  return lives;
}

// A copy of a variable is needless unless the variable changes while it lives.
void RemoveCopies(Steps& steps) {
  const std::vector<Life> lives = Lives(steps);
  std::vector<int> originals(steps.locals.size());
  std::iota(originals.begin(), originals.end(), 0);
  std::vector<Step> kept;
  for (Step step : steps.list) {
    if (step.copies) {
      const std::vector<int>& writes = lives[kept.back().local].writes;
      const auto next =
          std::ranges::upper_bound(writes, lives[step.local].first);
      if (next == writes.end() || *next > lives[step.local].last) {
        originals[step.local] = kept.back().local;
        kept.pop_back();
        continue;
      }
    }
    if (step.local >= 0) step.local = originals[step.local];
    kept.push_back(step);
  }
  steps.list = std::move(kept);
}

void JoinSetsAndGets(Steps& steps) {
  const std::vector<Life> lives = Lives(steps);
  std::vector<Step> kept;
  for (const Step& step : steps.list) {
    if (step.code != kLocalGet || kept.empty() ||
        kept.back().code != kLocalSet || kept.back().local != step.local) {
      kept.push_back(step);
    } else if (lives[step.local].reads == 1 &&
               lives[step.local].writes.size() == 1) {
      kept.pop_back();
    } else {
      kept.back().code = kLocalTee;
    }
  }
  steps.list = std::move(kept);
}

template <typename T>
using Least = std::priority_queue<T, std::vector<T>, std::greater<>>;

}  // namespace

void ShareLocals(Steps& steps) {
  RemoveCopies(steps);
  JoinSetsAndGets(steps);
  const std::vector<Life> lives = Lives(steps);
  std::vector<int> loops_before = {0};
  for (const Step& step : steps.list) {
    loops_before.push_back(loops_before.back() + (step.code == kLoop ? 1 : 0));
  }
  // Brief locals, longer ones and those that outlive a loop are numbered apart.
  // Like code then has like numbers wherever it is, and compresses better.
  const auto pool_of = [&](int local) {
    const Life& life = lives[local];
    const bool lasts = loops_before[life.last] > loops_before[life.first];
    const int span = lasts ? 2 : life.last - life.first > kBriefSteps ? 1 : 0;
    return span * kTypeCount +
           static_cast<int>(std::ranges::find(kTypes, steps.locals[local]) -
                            kTypes);
  };
  std::vector<int> slots(steps.locals.size());  // in its pool
  std::array<int, kPoolCount> counts = {};
  std::array<Least<int>, kPoolCount> free;
  Least<std::pair<int, int>> taken;  // until a step, by a local
  for (int at = 0; at < std::ssize(steps.list); ++at) {
    for (; !taken.empty() && taken.top().first < at; taken.pop()) {
      const int local = taken.top().second;
      free[pool_of(local)].push(slots[local]);
    }
    const int local = steps.list[at].local;
    if (local < steps.parameter_count || lives[local].first != at) continue;
    const int pool = pool_of(local);
    if (free[pool].empty()) free[pool].push(counts[pool]++);
    slots[local] = free[pool].top();
    free[pool].pop();
    taken.emplace(lives[local].last, local);
  }

  std::vector<ValueType> shared(steps.locals.begin(),
                                steps.locals.begin() + steps.parameter_count);
  std::array<int, kPoolCount> starts = {};
  for (int pool = 0; pool < kPoolCount; ++pool) {
    starts[pool] = static_cast<int>(shared.size());
    shared.insert(shared.end(), counts[pool], kTypes[pool % kTypeCount]);
  }
  for (Step& step : steps.list) {
    if (step.local < steps.parameter_count) continue;
    step.local = starts[pool_of(step.local)] + slots[step.local];
  }
  steps.locals = std::move(shared);
}

}  // namespace kiln::wasm
