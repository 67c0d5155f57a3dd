#include "engine/tape/pass.h"

#include <tensorad/engine/autograd.h>
#include <tensorad/engine/creation.h>
#include <tensorad/engine/ops.h>

#include <ranges>

namespace tensorad::engine::detail {
namespace {

// This thread's use of a node's saved tensors.
class Running {
 public:
  explicit Running(Node& node) : node_(&node), lock_(node.mutex) {
    node.check_saved();
    node.is_running = true;
  }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { node_->is_running = false; }

 private:
  Node* node_;
  std::scoped_lock<std::recursive_mutex> lock_;
};

}  // namespace

Tensor fitted(Tensor gradient, const Shape& shape, Dtype dtype, Device device) {
  if (gradient.shape() != shape) gradient = sum_to(gradient, shape);
  if (gradient.dtype() != dtype) gradient = gradient.to(dtype);
  return gradient.device() == device ? std::move(gradient) : gradient.to(device);
}

Pass::Pass(const Tensors& outputs, const Tensors* inputs) : inputs_(inputs) {
  constexpr size_t kUsualNodes = 64;
  visits_.reserve(kUsualNodes);
  slots_.reserve(kUsualNodes);
  targets_.reserve(2 * kUsualNodes);
  order_.reserve(kUsualNodes);
  for (size_t i = 0; inputs != nullptr && i < inputs->size(); ++i) {
    input_slots_.push_back(slot_of((*inputs)[i]));
    slots_[input_slots_.back()].is_wanted = true;
  }
  for (const Tensor& output : outputs) {
    output_slots_.push_back(slot_of(output));
    slots_[output_slots_.back()].is_reached = true;
    search(slots_[output_slots_.back()].visit);
  }
}

// What only one edge holds cannot be met twice, and so skips the table.
int Pass::slot_of(Node* node, const Tensor& leaf, int output, bool may_be_shared) {
  const int first = static_cast<int>(slots_.size());
  if (may_be_shared) {
    const void* key = node != nullptr ? static_cast<const void*>(node) : &leaf.state();
    const auto [found, is_new] = first_slots_.try_emplace(key, first);
    if (!is_new) return found->second + output;
  }
  const bool is_wanted = node == nullptr && inputs_ == nullptr && leaf.requires_grad();
  for (int k = node != nullptr ? node->output_count : 1; k > 0; --k)
    slots_.push_back({{}, static_cast<int>(visits_.size()), is_wanted});
  visits_.push_back({node, node != nullptr ? nullptr : &leaf, first});
  return first + output;
}

void Pass::search(int root) {
  struct Frame {
    int visit;
    size_t next_edge;
  };
  std::vector<Frame> path;
  const auto enter = [&](int number) {
    Visit& visit = visits_[number];
    if (visit.node == nullptr || visit.first_target >= 0) return;
    visit.first_target = static_cast<int>(targets_.size());
    targets_.resize(targets_.size() + visit.node->edges.size(), -1);
    path.push_back({number, 0});
  };
  enter(root);
  while (!path.empty()) {
    const auto [number, place] = path.back();
    const Visit visit = visits_[number];
    if (place == visit.node->edges.size()) {
      finish(visits_[number]);
      if (visits_[number].runs) order_.push_back(number);
      path.pop_back();
      continue;
    }
    ++path.back().next_edge;
    const Edge& edge = visit.node->edges[place];
    if (!edge.node && !edge.leaf.defined()) continue;
    const int slot =
        slot_of(edge.node.get(), edge.leaf, edge.output, !edge.node || !edge.node.is_sole());
    targets_[visit.first_target + place] = slot;
    slots_[slot].is_reached = true;
    enter(slots_[slot].visit);
  }
}

void Pass::finish(Visit& visit) {
  for (int& target : std::span(targets_).subspan(visit.first_target, visit.node->edges.size())) {
    if (target >= 0 && !slots_[target].is_wanted && !visits_[slots_[target].visit].runs)
      target = -1;
    visit.runs = visit.runs || target >= 0;
  }
  if (!visit.runs || visit.node->saved.empty()) return;
  const std::scoped_lock lock(visit.node->mutex);
  visit.node->check_saved();
}

void Pass::add(int slot, Tensor gradient) {
  Tensor& total = slots_[slot].sum;
  total = total.defined() ? engine::add(total, gradient) : std::move(gradient);
}

void Pass::run(const Tensors& seeds, bool retains_graph) {
  for (size_t i = 0; i < seeds.size(); ++i) add(output_slots_[i], seeds[i]);
  for (const int number : std::views::reverse(order_)) run_node(visits_[number], retains_graph);
}

void Pass::run_node(const Visit& visit, bool retains_graph) {
  Node& node = *visit.node;
  given_.clear();
  for (Slot& slot : std::span(slots_).subspan(visit.first_slot, node.output_count))
    given_.push_back(slot.is_wanted ? slot.sum : std::move(slot.sum));
  found_.assign(node.edges.size(), {});
  const Step step{given_, found_, std::span(targets_).subspan(visit.first_target, found_.size())};
  const bool finds_anomalies = tape.finds_anomalies;
  const Tensors given = finds_anomalies ? given_ : Tensors();
  {
    // A rule may pass through a NaN that it masks later, so only its results are checked.
    const AnomalyMode suspended(false);
    std::optional<Running> running;
    if (!node.saved.empty()) running.emplace(node);
    if (std::ranges::any_of(given_, &Tensor::defined)) node.run(step);
    if (!retains_graph && running) node.free_saved();
  }
  note_rule(node.name());
  if (finds_anomalies) find_anomaly("the gradient of " + std::string(node.name()), given, found_);
  for (size_t i = 0; i < found_.size(); ++i) {
    if (!step.needs(i) || !found_[i].defined()) continue;
    const Edge& edge = node.edges[i];
    add(step.targets[i], fitted(std::move(found_[i]), edge.shape, edge.dtype, edge.device));
  }
}

Tensor Pass::gradient_of(size_t input) const {
  const Slot& slot = slots_[input_slots_[input]];
  return slot.sum.defined() || !slot.is_reached ? slot.sum : zeros_like((*inputs_)[input]);
}

std::vector<std::pair<Tensor, Tensor>> Pass::take_leaf_gradients() {
  given_.clear();
  found_.clear();
  std::vector<std::pair<Tensor, Tensor>> pairs;
  for (Slot& slot : slots_) {
    if (slot.is_wanted && slot.sum.defined())
      pairs.emplace_back(*visits_[slot.visit].leaf, std::move(slot.sum));
  }
  return pairs;
}

}  // namespace tensorad::engine::detail
