#pragma once

#include <memory>
#include <string>
#include <vector>

namespace octavo {

class MemoryBudget;
class Service;

// Prometheus metrics under vLLM's names, so that its dashboards keep working. Those of the whole
// server carry the first model's name.
class Metrics {
 public:
  explicit Metrics(const MemoryBudget& budget) : budget_(budget) {}

  // Observes the requests that are submitted from now on. There is at least one model.
  void add_model(Service& service, const std::string& name, bool caches_prefixes);

  // Each distinct `method` and `handler` is kept for ever, so neither may be a client's text.
  void count_reply(const std::string& method, const std::string& handler, int status);
  // In Prometheus's text format.
  std::string scrape() const;

 private:
  class Series;

  const MemoryBudget& budget_;
  // The engines share them, and may end requests after the server has gone.
  std::vector<std::shared_ptr<Series>> models_;
};

}  // namespace octavo
