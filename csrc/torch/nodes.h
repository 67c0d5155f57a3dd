// Makes autograd nodes, which PyTorch owns by shared_ptr in some releases and intrusive_ptr in
// others.
#pragma once

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>

#include <memory>
#include <utility>

namespace tensorad::torch_frontend {

namespace autograd = torch::autograd;

template <class Node, class... Arguments>
auto make_node(Arguments&&... arguments) {
  if constexpr (std::is_same_v<decltype(autograd::Edge::function),
                               std::shared_ptr<autograd::Node>>) {
    return std::shared_ptr<Node>(new Node(std::forward<Arguments>(arguments)...),
                                 [](Node* node) { deleteNode(node); });
  } else {
    return c10::make_intrusive<Node>(std::forward<Arguments>(arguments)...);
  }
}

}  // namespace tensorad::torch_frontend
