#include "model/blocks/model_builder.h"

#include <algorithm>
#include <utility>

#include "model/blocks/images.h"
#include "model/blocks/rope.h"

namespace octavo {

ScratchId ModelBuilder::place(std::string name, int width) {
  const PlaceShape shape = {std::move(name), width, for_logits};
  const auto index = std::ranges::find(places, shape) - places.begin();
  if (index == std::ssize(places)) places.push_back(shape);
  return static_cast<ScratchId>(index);
}

ScratchId ModelBuilder::angles_of(const RopeConfig& rope) {
  const auto index = std::ranges::find(ropes, rope) - ropes.begin();
  const ScratchId angles = place(fmt::format("angles {}", index), rope.rotary_dim);
  if (index < std::ssize(ropes)) return angles;
  ropes.push_back(rope);
  const RopeSpec spec = make_rope_spec(rope);
  const std::shared_ptr weights = store.store_rope(spec);
  calls.emplace_back([=](Backend& backend, const Batch& batch, Scratch& s) {
    backend.rope_angles(batch, *weights, s[angles]);
    place_image_angles(backend, batch, spec, rope.image_pairs, s[angles], s.looked_up);
  });
  return angles;
}

void ModelBuilder::add_linear(ScratchId in, const LinearSpec& spec, ScratchId out,
                              Epilogue epilogue) {
  const std::shared_ptr weights = store.store_linear(spec);
  calls.emplace_back([=](Backend& backend, const Batch& /*batch*/, Scratch& s) {
    backend.linear(s[in], *weights, s[out], epilogue);
  });
}

void ModelBuilder::add_map(ScratchId in, const RowMapSpec& spec, ScratchId out,
                           std::optional<ScratchId> other) {
  const std::shared_ptr weights = store.store_row_map(spec);
  calls.emplace_back([=](Backend& backend, const Batch& /*batch*/, Scratch& s) {
    backend.map_rows(s[in], other ? &s[*other] : nullptr, *weights, s[out]);
  });
}

void ModelBuilder::add_copy(ScratchId in, IndexRange columns, ScratchId out, int first_column) {
  add_map(in, {.width = columns.count, .in = {columns.first}, .out = {first_column}}, out);
}

void ModelBuilder::add_lookup(Lookup fill, ScratchId out) {
  const int width = places[static_cast<size_t>(out)].width;
  looked_up_width = std::max(looked_up_width, width);
  calls.emplace_back([=, fill = std::move(fill)](Backend& backend, const Batch& batch, Scratch& s) {
    s.looked_up.resize(static_cast<size_t>(batch.rows()) * width);
    for (int row = 0; row < batch.rows(); ++row) {
      fill(batch, row, std::span(s.looked_up).subspan(static_cast<size_t>(row) * width, width));
    }
    backend.write(s.looked_up, s[out]);
  });
}

BackendCalls ModelBuilder::take_calls() {
  ropes.clear();
  return std::exchange(calls, {});
}

QuantizedTensor ModelBuilder::read_matrix(MatrixName name, int rows, int columns) const {
  name.usually_float |= all_usually_float;
  return reader.matrix(name, rows, columns);
}

RmsNorm ModelBuilder::read_norm(const NormLayout& norm, int size, double scale) const {
  RmsNorm values = {.gains = reader.vector({norm.gains, 1 - norm.gain_offset}, size),
                    .epsilon = norm.epsilon};
  for (float& gain : values.gains) gain = (gain + norm.gain_offset) * static_cast<float>(scale);
  return values;
}

RmsNorm ModelBuilder::read_stream_norm(const NormLayout& norm, double scale) const {
  RmsNorm values = read_norm(norm, model.stream_width(), scale);
  values.epsilon /= static_cast<float>(model.embedding_scale * model.embedding_scale);
  return values;
}

LinearSpec ModelBuilder::read_linear(const std::vector<Projection>& projections, int inputs,
                                     bool bias) const {
  LinearSpec spec;
  QuantizedTensor whole;
  std::vector<float> biases;
  const MatrixName* last = nullptr;
  for (const auto& [name, rows, own_rows, scale] : projections) {
    // Projections that are parts of one matrix follow one another.
    if (last == nullptr || last->module != name.module) {
      whole = read_matrix(name, rows, inputs);
      if (bias) biases = reader.vector({name.module + ".bias", 0}, rows);
    }
    last = &name;
    for (const IndexRange range : own_rows) {
      for (size_t index = 0; index < adapters.size(); ++index) {
        std::optional<AdapterTerm> term = adapters[index].term_of(name.module, rows, inputs);
        if (!term) continue;
        spec.adapters.push_back({static_cast<AdapterId>(index), spec.rows(), term->down,
                                 term->up.slice(range, {0, term->up.columns}),
                                 static_cast<float>(scale * term->scale)});
      }
      spec.parts.push_back(whole.slice(range, {0, inputs}));
      spec.part_scales.push_back(static_cast<float>(scale));
    }
    if (!bias) continue;
    for (const float value : pick(biases, own_rows))
      spec.bias.push_back(static_cast<float>(value * scale));
  }
  return spec;
}

LinearSpec ModelBuilder::read_gates(std::vector<Projection> projections, int inputs) const {
  for (Projection& projection : projections) projection.name.never_zero = false;
  LinearSpec spec = read_linear(projections, inputs, /*bias=*/false);
  spec.role = LinearSpec::Role::kGate;
  return spec;
}

std::vector<float> pick(const std::vector<float>& values, const std::vector<IndexRange>& ranges) {
  std::vector<float> picked;
  for (const auto [first, count] : ranges) {
    picked.insert(picked.end(), values.begin() + first, values.begin() + first + count);
  }
  return picked;
}

}  // namespace octavo
