// Records users' own functions.
#include <tensorad/engine/autograd.h>
#include <tensorad/engine/creation.h>
#include <tensorad/engine/function.h>

#include "engine/memory/storage.h"
#include "engine/tape/node.h"

namespace tensorad::engine {
namespace {

using detail::Node;
using detail::Ref;
using detail::Step;

// Stands behind gradients that have no derivatives, so that those are never a silent zero.
class Refusal final : public Node {
 public:
  explicit Refusal(std::string&& name) noexcept : name_(std::move(name)) {}

  [[nodiscard]] std::string_view name() const override { return name_; }
  void run(const Step& /*step*/) override {
    fail(Fault::kUnsupported, name_,
         ": derivatives go to order 1, since has_higher_derivatives is not set");
  }

 private:
  std::string name_;
};

struct Description {
  Function function;
  std::vector<std::pair<Shape, Options>> outputs;
};

// It saves the inputs, and then the outputs.
class FunctionNode final : public Node {
 public:
  explicit FunctionNode(std::unique_ptr<Description>&& own) noexcept : own_(std::move(own)) {}

  [[nodiscard]] std::string_view name() const override { return own_->function.name; }

  void run(const Step& step) override {
    const bool refuses = is_recording() && !own_->function.has_higher_derivatives;
    Tensors found;
    {
      const GradMode mode(is_recording() && !refuses);
      found = own_->function.backward(call_of(step));
    }
    if (found.size() != edges.size()) {
      fail(Fault::kValue, name(), ": backward must give ", edges.size(), " gradient(s), but gave ",
           found.size());
    }
    for (size_t i = 0; i < edges.size(); ++i) {
      if (!step.needs(i)) continue;
      check(found[i], i);
      step.gradients[i] = refuses || !is_recording() ? found[i].detach() : found[i];
    }
    if (refuses) refuse_derivatives(step);
  }

  // What the backward has captured may hold this node.
  void free_saved() override {
    Node::free_saved();
    own_->function.backward = nullptr;
  }

 private:
  BackwardCall call_of(const Step& step) {
    BackwardCall call;
    const auto unpacked = [&](size_t place) { return saved.empty() ? Tensor() : unpack(place); };
    for (size_t i = 0; i < edges.size(); ++i) {
      call.inputs.push_back(unpacked(i));
      call.needed.push_back(step.needs(i));
    }
    for (size_t k = 0; k < step.given.size(); ++k) {
      const auto& [shape, options] = own_->outputs[k];
      const bool is_unused = !step.given[k].defined() && is_floating(options.dtype);
      call.outputs.push_back(unpacked(edges.size() + k));
      call.grad_outputs.push_back(is_unused ? zeros(shape, options) : step.given[k]);
    }
    return call;
  }

  void check(const Tensor& gradient, size_t input) const {
    if (!gradient.defined())
      fail(Fault::kValue, name(), ": backward gave no gradient for input ", input,
           ", which needs one");
    const Shape& shape = edges[input].shape;
    bool fits = gradient.dim() >= shape.rank();
    for (int back = 1; fits && back <= shape.rank(); ++back) {
      const int64_t size = shape[shape.rank() - back];
      fits = size == 1 || size == gradient.size(-back);
    }
    if (fits) return;
    fail(Fault::kValue, name(), ": input ", input, " has shape ", shape,
         ", but backward gave a gradient of shape ", gradient.shape());
  }

  void refuse_derivatives(const Step& step) {
    const size_t count = edges.size();
    const Ref<Node> node = Node::make<Refusal>(count + step.given.size(), 0,
                                               static_cast<int>(count), std::string(name()));
    std::ranges::copy(edges, node->edges.begin());
    for (size_t k = 0; k < step.given.size(); ++k) {
      if (step.given[k].defined()) node->edges[count + k].connect(step.given[k]);
    }
    for (size_t i = 0; i < count; ++i) {
      if (step.needs(i)) node->adopt(step.gradients[i], static_cast<int>(i));
    }
  }

  std::unique_ptr<Description> own_;
};

void record(const Function& function, const Tensors& inputs, const Tensors& outputs) {
  auto description = std::make_unique<Description>(Description{function, {}});
  description->function.forward = nullptr;
  for (const Tensor& x : outputs) description->outputs.emplace_back(x.shape(), options_of(x));
  const bool saves = function.saves_inputs || function.saves_outputs;
  const Ref<Node> node =
      Node::make<FunctionNode>(inputs.size(), saves ? inputs.size() + outputs.size() : 0,
                               static_cast<int>(outputs.size()), std::move(description));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined()) node->edges[i].connect(inputs[i]);
    if (function.saves_inputs) node->save(i, inputs[i]);
  }
  for (int k = 0; k < std::ssize(outputs); ++k) {
    const bool has_history = is_floating(outputs[k].dtype());
    if (function.saves_outputs) node->save(inputs.size() + k, outputs[k], has_history ? k : -1);
    if (has_history) node->adopt(outputs[k], k);
  }
}

// The inputs go in without their history, so an output that has one got it from a captured tensor.
Tensors checked_forward(const Function& function, Tensors inputs) {
  std::vector<uint64_t> versions;
  for (Tensor& x : inputs) {
    versions.push_back(x.defined() ? x.state().storage->changes() : 0);
    if (x.defined()) x = x.detach();
  }
  const AnomalyMode suspended(false);
  Tensors outputs = function.forward(inputs);
  for (size_t i = 0; i < inputs.size() && is_recording(); ++i) {
    if (inputs[i].defined() && inputs[i].state().storage->changes() != versions[i])
      fail(Fault::kValue, function.name, ": forward changed input ", i, " in place");
  }
  for (Tensor& output : outputs) {
    if (detail::is_recorded(output)) {
      fail(Fault::kValue, function.name, ": forward uses a tensor that requires a gradient but is ",
           "not among the inputs; pass it as one, or detach it");
    }
    output = output.detach();  // it may be an input
  }
  return outputs;
}

}  // namespace

Tensors Function::operator()(const Tensors& inputs) const {
  if (!forward || !backward) fail(Fault::kValue, name, ": it needs a forward and a backward");
  Tensors outputs = checked_forward(*this, inputs);
  if (detail::tape.finds_anomalies) detail::find_anomaly(name, inputs, outputs);
  if (std::ranges::any_of(inputs,
                          [](const Tensor& x) { return x.defined() && detail::is_recorded(x); }))
    record(*this, inputs, outputs);
  return outputs;
}

}  // namespace tensorad::engine
