#include "analysis/min_cut.h"

#include <limits>

namespace mixprec::detail {
namespace {

constexpr std::uint32_t kNoEdge = std::numeric_limits<std::uint32_t>::max();

}  // namespace

std::size_t MinCut::AddVertex(int surplus) {
  first_.push_back(kNoEdge);
  surplus_.push_back(surplus);
  return first_.size() - 1;
}

void MinCut::AddEdge(std::size_t from, std::size_t to, bool carries) {
  const auto add = [&](std::size_t one, std::size_t other, std::int32_t capacity) {
    edges_.push_back({static_cast<std::uint32_t>(other), first_[one], capacity});
    first_[one] = static_cast<std::uint32_t>(edges_.size() - 1);
  };
  const int flow = carries ? 1 : 0;
  add(from, to, std::numeric_limits<std::int32_t>::max() / 2);
  add(to, from, flow);
  surplus_[from] -= flow;
  surplus_[to] += flow;
}

// Gives each vertex its distance from a giver, or -1. True if a taker can be reached.
bool MinCut::Level() {
  level_.assign(first_.size(), -1);
  std::vector<std::uint32_t> queue;
  for (std::uint32_t v = 0; v < first_.size(); ++v) {
    if (surplus_[v] <= 0) continue;
    level_[v] = 0;
    queue.push_back(v);
  }
  bool reaches = false;
  for (std::size_t i = 0; i < queue.size(); ++i) {
    reaches = reaches || surplus_[queue[i]] < 0;
    for (std::uint32_t e = first_[queue[i]]; e != kNoEdge; e = edges_[e].next) {
      if (edges_[e].room == 0 || level_[edges_[e].to] >= 0) continue;
      level_[edges_[e].to] = level_[queue[i]] + 1;
      queue.push_back(edges_[e].to);
    }
  }
  return reaches;
}

// Sends one unit to a taker at any level, so distant parts of a graph need no rounds of their own.
void MinCut::Push(std::uint32_t start) {
  std::vector<std::uint32_t> path;
  std::uint32_t at = start;
  while (surplus_[at] >= 0) {
    std::uint32_t& e = untried_[at];
    while (e != kNoEdge && (edges_[e].room == 0 || level_[edges_[e].to] != level_[at] + 1))
      e = edges_[e].next;
    if (e != kNoEdge) {
      path.push_back(e);
      at = edges_[e].to;
    } else if (path.empty()) {
      return;
    } else {
      at = edges_[path.back() ^ 1U].to;
      untried_[at] = edges_[path.back()].next;
      path.pop_back();
    }
  }
  for (const std::uint32_t e : path) {
    --edges_[e].room;
    ++edges_[e ^ 1U].room;
  }
  --surplus_[start];
  ++surplus_[at];
}

std::vector<bool> MinCut::Solve() {
  while (Level()) {
    untried_ = first_;
    for (std::uint32_t v = 0; v < first_.size(); ++v) {
      if (surplus_[v] > 0) Push(v);
    }
  }
  std::vector<bool> reached(level_.size());
  for (std::size_t v = 0; v < level_.size(); ++v) reached[v] = level_[v] >= 0;
  return reached;
}

}  // namespace mixprec::detail
