// The path from the routes for vectors and scores to their model, and back.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "embed/embedder.h"
#include "server/field_rules.h"
#include "server/route.h"

namespace octavo {

// As at OpenAI.
inline constexpr size_t kMaxPooledTexts = 2048;

// Those that all of these routes read.
FieldNames pooling_fields();
Truncation read_pooling_truncation(const JsonField& body, const EmbedderText& text);

// Gives the result of `make`, or blames the field for its InputError.
template <class Make>
auto blaming(const JsonField& field, const Make& make) {
  try {
    return make();
  } catch (const RequestError&) {
    throw;
  } catch (const InputError& error) {
    field.fail(error.what());
  }
}

struct PoolingJob {
  std::vector<Request> requests;
  // Runs on a worker with each request's vector, and gives the reply. The body is gone by then.
  std::function<std::string(std::span<std::vector<float>> vectors, size_t tokens)> write;
};

// Throws before anything is sent if the queue or the memory budget has no room. If the client
// leaves, the rest is cancelled.
void run_pooling(const Asked& asked, const Embedder& embedder, PoolingJob job);

}  // namespace octavo
