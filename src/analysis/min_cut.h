// A minimum cut, by Dinic's method.
#ifndef MIXPREC_ANALYSIS_MIN_CUT_H_
#define MIXPREC_ANALYSIS_MIN_CUT_H_

#include <cstddef>
#include <cstdint>
#include <vector>

namespace mixprec::detail {

// Every edge has unlimited capacity. A vertex can have one unit to give or room for one.
class MinCut {
 public:
  std::size_t AddVertex(int surplus = 0);
  // With `carries`, one unit starts out along the edge.
  void AddEdge(std::size_t from, std::size_t to, bool carries = false);

  // Whether each vertex is on the givers' side. That side is as small as it can be.
  std::vector<bool> Solve();

 private:
  struct Edge {
    std::uint32_t to;
    std::uint32_t next;  // The next edge from the same vertex.
    std::int32_t room;
  };

  bool Level();
  void Push(std::uint32_t start);

  std::vector<Edge> edges_;  // Each is beside its reverse.
  std::vector<std::uint32_t> first_;
  std::vector<int> surplus_;
  std::vector<int> level_;
  std::vector<std::uint32_t> untried_;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_ANALYSIS_MIN_CUT_H_
