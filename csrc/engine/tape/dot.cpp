// The graph in Graphviz's language. Arrows follow the values, and bear their shapes.
#include <tensorad/engine/autograd.h>

#include <iomanip>
#include <unordered_map>

#include "engine/tape/node.h"

namespace tensorad::engine {

std::string to_dot(const Tensors& outputs, const NamedTensors& names) {
  std::unordered_map<const void*, std::string_view> labels;
  for (const auto& [name, x] : names) labels[&x.state()] = name;
  std::ostringstream text;
  std::unordered_map<const void*, size_t> numbers;
  std::vector<const detail::Node*> waiting;

  const auto arrow = [&](const detail::Edge& edge, const std::string& head) {
    const void* key = edge.node ? static_cast<const void*>(edge.node.get()) : &edge.leaf.state();
    const auto [found, is_new] = numbers.try_emplace(key, numbers.size());
    if (is_new) {
      std::string_view label = labels.contains(key) ? labels[key] : "leaf";
      if (edge.node) label = waiting.emplace_back(edge.node.get())->name();
      text << "  n" << found->second << " [label=" << std::quoted(label)
           << (edge.node ? "" : ", shape=ellipse") << "];\n";
    }
    text << "  n" << found->second << " -> " << head << " [label=\"" << edge.shape << "\"];\n";
  };

  text << "digraph tape {\n  node [shape=box];\n";
  for (size_t k = 0; k < outputs.size(); ++k) {
    const std::string head = "output" + std::to_string(k);
    text << "  " << head << " [shape=plaintext];\n";
    detail::Edge edge;
    edge.connect(outputs[k]);
    if (outputs[k].requires_grad()) arrow(edge, head);
  }
  while (!waiting.empty()) {
    const detail::Node* node = waiting.back();
    waiting.pop_back();
    for (const detail::Edge& edge : node->edges) {
      if (edge.node || edge.leaf.defined())
        arrow(edge, std::string("n") += std::to_string(numbers[node]));
    }
  }
  return text.str() + "}\n";
}

}  // namespace tensorad::engine
