#include <algorithm>
#include <cmath>

#include "model/blocks/blocks.h"
#include "model/blocks/rope.h"

namespace octavo {
namespace {

class AttentionBlock {
 public:
  AttentionBlock(ModelBuilder& builder, const Branch& branch, const AttentionLayout& layout)
      : builder_(builder),
        branch_(branch),
        layout_(layout),
        rope_(layout.rope.value_or(no_rope())),
        cache_(layout.window > 0 ? builder.window_cache : builder.kv_cache),
        heads_(builder.shard.part_of(layout.heads)),
        kv_heads_(builder.shard.shared_heads_of(layout.kv_heads)),
        spec_(read_spec()) {}

  void add() {
    const ScratchId angles = builder_.angles_of(rope_);
    const ScratchId qkv = builder_.place("qkv", spec_.qkv_width());
    if (layout_.norms_span_heads) {
      add_normed_projections(qkv);
    } else if (layout_.borrows_from && spec_.stores()) {
      add_passed_projections(qkv);
    } else {
      add_projections(heads_, kv_heads_, qkv);
    }
    if (layout_.lends && builder_.part.layers < builder_.model.layer_count()) lend(qkv);

    const std::shared_ptr weights = builder_.store.store_attention(spec_);
    if (layout_.key_choice) add_key_choice(weights);
    const IndexRange own = heads_.times(layout_.head_dim);
    const ScratchId attended = builder_.place("attended", own.count);
    builder_.calls.emplace_back([=](Backend& backend, const Batch& batch, Scratch& s) {
      backend.attention(batch, *weights, s[angles], s[qkv], s[attended]);
    });
    builder_.add_linear(attended,
                        read_output(builder_, branch_.out_scale, layout_.output,
                                    layout_.heads * layout_.head_dim, own, layout_.output_bias),
                        branch_.out, branch_.epilogue);
  }

 private:
  // Back ends divide scores by the root of the head's size, so the queries take any other scale.
  double query_scale() const {
    OCTAVO_CHECK(!layout_.score_scale || !layout_.gated);
    return layout_.score_scale ? *layout_.score_scale * std::sqrt(layout_.head_dim) : 1;
  }

  AttentionSpec read_spec() {
    AttentionSpec spec = {.heads = heads_.count,
                          .kv_heads = kv_heads_.count,
                          .head_dim = layout_.head_dim,
                          .rotary_dim = rope_.rotary_dim,
                          .gated = layout_.gated,
                          .window = layout_.window,
                          .values_are_keys = layout_.value.empty(),
                          .query_growth = static_cast<float>(rope_.query_growth),
                          .growth_period = std::max(rope_.original_max_position_embeddings, 1)};
    take_cache(spec);
    if (const auto scales = builder_.reader.kv_scales(layout_.module, layout_.kv_heads)) {
      spec.key_scales = pick(scales->key, {kv_heads_});
      spec.key_scales_misplaced = layout_.key_norm && scales->key_measured_before_norm;
      spec.value_scales = pick(scales->value, {kv_heads_});
    }
    if (layout_.query_norm && !layout_.norms_span_heads) {
      spec.query_norm = builder_.read_norm(*layout_.query_norm, spec.head_dim, query_scale());
      if (spec.stores()) spec.key_norm = builder_.read_norm(*layout_.key_norm, spec.head_dim);
    }
    if (layout_.value_norm_epsilon) {
      spec.value_norm = {std::vector<float>(spec.head_dim, 1), *layout_.value_norm_epsilon};
    }
    if (layout_.key_choice) spec.key_choice = read_key_choice(*layout_.key_choice);
    return spec;
  }

  // A layer whose lender is in another part of the model keeps a copy of what it borrows.
  void take_cache(AttentionSpec& spec) {
    if (layout_.borrows_from) {
      const LayerLayout& lender = builder_.model.layers[*layout_.borrows_from];
      const auto found = builder_.lenders.find(lender.find_attention()->module);
      if (found != builder_.lenders.end()) {
        spec.cache_layer = found->second;
        spec.cache_use = AttentionSpec::CacheUse::kBorrowed;
        return;
      }
    }
    spec.cache_layer = cache_.layers++;
    cache_.kv_heads = spec.kv_heads;
    cache_.head_dim = spec.head_dim;
    cache_.window = std::max(cache_.window, spec.window);
    // A copy must be rounded as the lender's is.
    if (layout_.lends || layout_.borrows_from) spec.cache_use = AttentionSpec::CacheUse::kLent;
    if (layout_.lends) builder_.lenders[layout_.module] = spec.cache_layer;
  }

  KeyChoiceSpec read_key_choice(const KeyChoiceLayout& choice) {
    cache_.row_floats += choice.head_dim;
    return {.heads = choice.heads,
            .head_dim = choice.head_dim,
            .block_tokens = choice.block_tokens,
            .chosen_blocks = choice.chosen_blocks,
            .query_norm = builder_.read_norm(choice.query_norm, choice.head_dim),
            .key_norm = builder_.read_norm(choice.key_norm, choice.head_dim),
            .rope = make_rope_spec(rope_),
            .cache_column = cache_.row_floats - choice.head_dim};
  }

  // The values are always those of this rank's own heads.
  void add_projections(IndexRange heads, IndexRange key_heads, ScratchId out) {
    const int size = layout_.head_dim;
    const int query_size = layout_.gated ? 2 * size : size;
    const int kv_rows = layout_.first_value_row() + layout_.kv_width();
    std::vector<ModelBuilder::Projection> projections = {
        {layout_.query,
         layout_.is_fused() ? kv_rows : layout_.heads * query_size,
         {heads.times(query_size)},
         layout_.query_norm ? 1 : query_scale()}};
    if (!layout_.borrows_from) {
      projections.push_back(
          {layout_.key, kv_rows, {key_heads.times(size).after(layout_.first_key_row())}});
    }
    if (!layout_.borrows_from && !layout_.value.empty()) {
      projections.push_back(
          {layout_.value, kv_rows, {kv_heads_.times(size).after(layout_.first_value_row())}});
    }
    LinearSpec spec =
        builder_.read_linear(projections, builder_.model.hidden_size, layout_.qkv_bias);
    spec.input_norm = branch_.norm;
    builder_.add_linear(branch_.in, spec, out);
  }

  // Their norms are over all heads, so every rank computes all queries and keys.
  void add_normed_projections(ScratchId qkv) {
    const int size = layout_.head_dim;
    const IndexRange queries = {0, layout_.heads * size};
    const IndexRange keys = {queries.count, layout_.kv_width()};
    const IndexRange values = {keys.first + keys.count, kv_heads_.count * size};
    const ScratchId projected = builder_.place("projected", values.first + values.count);
    add_projections({0, layout_.heads}, {0, layout_.kv_heads}, projected);
    const auto add_norm = [&](const NormLayout& layout, double scale, IndexRange all,
                              IndexRange own, int at) {
      RmsNorm norm = builder_.read_norm(layout, all.count, scale);
      norm.gains = pick(norm.gains, {own});
      builder_.add_map(projected,
                       {.width = own.count,
                        .in = {all.first + own.first},
                        .norm = norm,
                        .normed_columns = all,
                        .out = {at}},
                       qkv);
    };
    add_norm(*layout_.query_norm, query_scale(), queries, heads_.times(size), 0);
    add_norm(*layout_.key_norm, 1, keys, kv_heads_.times(size), spec_.key_at(0));
    builder_.add_copy(projected, values, qkv, spec_.value_at(0));
  }

  void add_passed_projections(ScratchId qkv) {
    const ScratchId queries = builder_.place("projected", spec_.key_at(0));
    add_projections(heads_, kv_heads_, queries);
    builder_.add_copy(queries, {0, spec_.key_at(0)}, qkv, 0);
    const int first = builder_.model.lent_width_before(*layout_.borrows_from);
    builder_.add_copy(builder_.lent(), {first, layout_.projected_kv_width()}, qkv, spec_.key_at(0));
  }

  void lend(ScratchId qkv) {
    const Architecture& model = builder_.model;
    const auto own = std::ranges::find(model.layers, &layout_, &LayerLayout::find_attention);
    builder_.add_copy(qkv, {spec_.key_at(0), layout_.projected_kv_width()}, builder_.lent(),
                      model.lent_width_before(static_cast<int>(own - model.layers.begin())));
  }

  // Every rank makes the same choice.
  void add_key_choice(const std::shared_ptr<AttentionWeights>& weights) {
    const KeyChoiceLayout& choice = *layout_.key_choice;
    LinearSpec spec = builder_.read_gates(
        {{MatrixName::of_floats(choice.projection), (choice.heads + 1) * choice.head_dim}},
        builder_.model.hidden_size);
    spec.input_norm = branch_.norm;
    const ScratchId heads = builder_.place("key choice", spec.outputs());
    builder_.add_linear(branch_.in, spec, heads);
    builder_.calls.emplace_back([=](Backend& backend, const Batch& batch, Scratch& s) {
      backend.choose_keys(batch, *weights, s[heads]);
    });
  }

  ModelBuilder& builder_;
  const Branch& branch_;
  const AttentionLayout& layout_;
  RopeConfig rope_;
  KvCacheShape& cache_;
  IndexRange heads_;
  IndexRange kv_heads_;
  AttentionSpec spec_;
};

}  // namespace

void add_block(ModelBuilder& builder, const Branch& branch, const AttentionLayout& layout) {
  AttentionBlock(builder, branch, layout).add();
}

}  // namespace octavo
