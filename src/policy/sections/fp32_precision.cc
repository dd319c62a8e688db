#include "policy/sections/fp32_precision.h"

#include <map>
#include <optional>

#include "mixprec/chips/reasons.h"
#include "mixprec/names.h"
#include "mixprec/tree.h"
#include "policy/schema.h"
#include "policy/sections/legacy.h"

namespace mixprec::detail {
namespace fp32_section {
namespace {

std::vector<std::string> ValuesFor(const Vocabulary& names, Backend backend) {
  return NamesIn(names.Accepted(backend) | PrecisionSet{Precision::kNone});
}

void ReadNode(Node node, const Cursor& at, Reading& reading, std::map<Node, Cursor>& places) {
  const auto value = at.Parse([&](std::string_view text) -> absl::StatusOr<Precision> {
    if (absl::StatusOr<Precision> known = ParsePrecision(text); known.ok()) return known;
    return Unknown("precision", text, ValuesFor(reading.names, node.backend));
  });
  if (reading.claims.Claim(reading.names.Name(node), at) && value &&
      at.Check(reading.names.CheckValue(node, *value))) {
    PutNode(node, {*value, reading.source}, at, reading);
    places.emplace(node, at);
  }
}

void ReadPart(const Cursor& part, Reading& reading, std::map<Node, Cursor>& places) {
  if (!part.IsObject()) return ReadNode({}, part, reading, places);
  for (const Cursor& member : part.Members()) {
    const auto backend = member.Take(reading.names.ParseBackend(member.key()));
    if (!backend.has_value()) continue;
    if (!member.IsObject()) {
      ReadNode({*backend}, member, reading, places);
      continue;
    }
    for (const Cursor& at : member.Members()) {
      const auto node = at.Take(reading.names.ParseNode(Format("{}.{}", member.key(), at.key())));
      if (node.has_value()) ReadNode(*node, at, reading, places);
    }
  }
}

void Read(const std::vector<Cursor>& parts, Reading& reading) {
  std::map<Node, Cursor> places;
  for (const Cursor& part : parts) ReadPart(part, reading, places);
  // A later `generic = ieee` does not undo an earlier `cuda.matmul = tf32`. The user may not even
  // know of one that the environment set, so that is a warning.
  const Tree& tree = reading.layer.fp32;
  ForEachUnreached(reading.names, tree, [&](Node ancestor, Node node, const std::string& message) {
    const Cursor* at = FindOrNull(places, ancestor);
    if (at == nullptr || reading.nodes_written.count(node) != 0) return;
    const bool unseen = tree.at(node).source.from_environment;
    at->Note(unseen ? Diagnostic::Kind::kWarning : Diagnostic::Kind::kOverride, message);
  });
}

void Write(const Vocabulary& names, const Layer& layer, Json& out) {
  const Tree tree = SplitOffFlags(layer.fp32).rest;
  for (auto it = tree.begin(); it != tree.end(); ++it) {
    const Node node = it->first;
    Json& backend = out[names.Name(Node{node.backend})];
    const bool has_ops =
        std::next(it) != tree.end() && std::next(it)->first.backend == node.backend;
    (node.op == Op::kAll && !has_ops ? backend : backend[names.registry().ops[Index(node.op)]]) =
        Name(it->second.value);
  }
}

Json DescribeFormat(Schema& schema) {
  Json backends;
  for (const BackendInfo& row : kBackends) {
    const Json value =
        schema.Define(Format("{}_value", row.name), Schema::OneOf(ValuesFor(schema.names, row.id)));
    Json ops;
    for (const char* op : kOpNames) ops[op] = value;
    backends[row.name] = row.id == Backend::kGeneric
                             ? value
                             : schema.Define(Format("{}_tree", row.name),
                                             Schema::AnyOf(value, Schema::Object(ops, value)));
  }
  // A declared backend accepts no more than xla does.
  return Schema::Described(
      "The arithmetic that float32 ops may use. A node without a value, or with none, inherits.",
      Schema::AnyOf(backends.front(), Schema::Object(backends, backends["xla"])));
}

Precision KernelAnswer(const Listing& listing, Node node) {
  const Precision allowed = Resolve(listing.names, listing.layer.fp32, node).value;
  if (listing.hardware == nullptr) return NoneAsIeee(allowed);
  return Runs(*listing.hardware, node, allowed, listing.tf32_veto);
}

void List(const Listing& listing, std::vector<Answer>& answers) {
  const Vocabulary& names = listing.names;
  for (const Node node : names.Nodes()) {
    const Resolution resolved = Resolve(names, listing.layer.fp32, node);
    const Sourced<Precision>* own = FindOrNull(listing.layer.fp32, node);
    Answer answer{Answer::Kind::kMain,
                  {kFp32Section.key, names.Name(node)},
                  Name(KernelAnswer(listing, node)),
                  resolved.source,
                  {{"value", Name(resolved.value)},
                   {"from", names.Name(resolved.from)},
                   {"stored", own != nullptr ? Name(own->value) : ""}}};
    const Hardware* hardware = listing.hardware;
    if (hardware != nullptr && node.op != Op::kAll && hardware->Serves(node.backend)) {
      const Effective effective = Explain(names, *hardware, node, resolved, listing.tf32_veto);
      answer.details.insert(answer.details.end(),
                            {{"effective", Name(effective.value)},
                             {"reason", effective.reason},
                             {"falls_short", BoolName(effective.falls_short)}});
    }
    answers.push_back(std::move(answer));
  }
}

// Only answers that are not simply inherited, so that registering a name changes nothing.
std::uint64_t Hash(const Listing& listing) {
  std::uint64_t hash = 0;
  for (const Node node : listing.names.Nodes()) {
    Precision inherited = node == Node{} ? Precision::kIeee : KernelAnswer(listing, Parent(node));
    if (node.op == Op::kAll && !listing.names.Accepted(node.backend).Contains(inherited)) {
      inherited = Precision::kIeee;
    }
    const Precision answer = KernelAnswer(listing, node);
    if (answer != inherited) hash += HashLine(listing.names.Name(node), Name(answer));
  }
  return hash;
}

}  // namespace
}  // namespace fp32_section

const Section kFp32Section = {"fp32_precision",
                              true,
                              fp32_section::Read,
                              fp32_section::Write,
                              fp32_section::DescribeFormat,
                              fp32_section::List,
                              fp32_section::Hash};

Resolution Resolve(const Vocabulary& names, const Tree& tree, Node node) {
  if (!names.Numbers(node.op)) return {Precision::kNone, node, {}};
  return ResolveNode(tree, node, names.Accepted(node.backend));
}

void PutNode(Node node, const Sourced<Precision>& setting, const Cursor& at, Reading& reading) {
  reading.Put(reading.layer.fp32, node, setting, reading.names.Name(node), at,
              [](Precision value) { return Name(value); });
  reading.nodes_written.insert(node);
}

void ForEachUnreached(
    const Vocabulary& names, const Tree& tree,
    absl::FunctionRef<void(Node ancestor, Node node, const std::string& message)> visit) {
  for (const auto& [node, own] : tree) {
    if (own.value == Precision::kNone) continue;
    const Node ancestor = Resolve(names, tree, Parent(node)).from;
    const Precision value = ValueOr(tree, ancestor, Precision::kNone).value;
    if (value == Precision::kNone || value == own.value) continue;
    visit(ancestor, node,
          Format("{} does not reach {}, where {} from {} overrides it", Name(value),
                 names.Name(node), Name(own.value), Describe(own.source)));
  }
}

}  // namespace mixprec::detail
