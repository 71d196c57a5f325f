#pragma once

#include <algorithm>
#include <deque>
#include <list>

#include "engine/service.h"

namespace octavo {

// Tenants take turns, and so do each one's groups, so that a query never waits behind a corpus.
class FairQueue {
 public:
  bool empty() const { return tenants_.empty(); }

  void add(TenantId tenant, std::deque<RequestId> group) {
    auto own = std::ranges::find(tenants_, tenant, &Tenant::id);
    if (own == tenants_.end()) own = tenants_.insert(own, {tenant});
    own->groups.push_back(std::move(group));
  }

  RequestId next() const { return tenants_.front().groups.front().front(); }

  void pop() {
    auto& groups = tenants_.front().groups;
    groups.front().pop_front();
    rotate(groups, groups.front().empty());
    rotate(tenants_, groups.empty());
  }

 private:
  struct Tenant {
    TenantId id;
    std::list<std::deque<RequestId>> groups;
  };

  template <class List>
  static void rotate(List& list, bool first_is_done) {
    first_is_done ? list.pop_front() : list.splice(list.end(), list, list.begin());
  }

  std::list<Tenant> tenants_;
};

}  // namespace octavo
