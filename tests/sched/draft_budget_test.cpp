#include "sched/draft_budget.h"

#include <gtest/gtest.h>

#include <vector>

namespace octavo {
namespace {

// With `balanced_rows` rows, the arithmetic takes as long as reading the weights.
DraftCosts costs_of(double balanced_rows, double round = 0, int sequences = 1) {
  return {.step = {.row_ops = 1 / balanced_rows}, .work = {.rows = sequences}, .round = round};
}

int total_drafts(double rate, const DraftCosts& costs, int max_rows = 512) {
  std::vector<DraftOffer> offers(costs.work.rows, {.most = 8, .rate = rate});
  choose_draft_counts(offers, costs, max_rows);
  int total = 0;
  for (const DraftOffer& offer : offers) total += offer.count;
  return total;
}

TEST(DraftBudget, FollowsTheChanceOfBeingRight) {
  EXPECT_EQ(total_drafts(0.97, costs_of(6)), 8);
  EXPECT_EQ(total_drafts(0.5, costs_of(6)), 3);
  EXPECT_EQ(total_drafts(0.005, costs_of(6)), 0);
}

TEST(DraftBudget, TakesReadyDraftsUpToTheFirstUnlikelyOneAndPaysNoRoundForThem) {
  const std::vector<float> chances = {0.9F, 0.9F, 0.01F, 0.99F};
  DraftOffer offer = {.most = 4, .chances = chances};
  choose_draft_counts({&offer, 1}, costs_of(6, /*round=*/5), 512);
  leave_room_for_sure_drafts({&offer, 1}, 512);
  EXPECT_EQ(offer.count, 2);
}

TEST(DraftBudget, BacksOffWhenRowsOrDraftsAreDear) {
  EXPECT_EQ(total_drafts(0.8, costs_of(6, 0, 32)), 0);
  EXPECT_EQ(total_drafts(0.97, costs_of(6, 0, 2), /*max_rows=*/5), 3);
  EXPECT_EQ(total_drafts(0.6, costs_of(6, 0.7)), 0);
  DraftCosts sparse = costs_of(6);
  sparse.step.expert_share = 1;
  sparse.step.chosen_share = 0.03;
  EXPECT_EQ(total_drafts(0.6, sparse), 0);
}

TEST(DraftBudget, UncertaintyCountsAsMuchAsItHasPredictedMisses) {
  const std::vector<float> uncertainties = {0.8F, 0.8F};
  Acceptance always_right;
  Acceptance half_right;
  for (int step = 0; step < 100; ++step) {
    always_right.note(uncertainties, 2);
    half_right.note(uncertainties, 1);
  }
  EXPECT_LT(always_right.misses_per_uncertainty(), 0.05);
  EXPECT_NEAR(half_right.misses_per_uncertainty(), 0.5 / 0.8, 0.02);
}

TEST(DraftBudget, SureDraftsMayGoPastTheCountButNotPastTheRows) {
  DraftOffer offers[] = {
      {.most = 4, .rate = 0.6}, {.most = 4, .rate = 0.01}, {.most = 8, .rate = 0.6}};
  choose_draft_counts(offers, costs_of(9, 0.1, 3), 12);
  ASSERT_LT(offers[0].count, 4);
  EXPECT_GT(offers[0].least_chance, 0.6 * 0.6 * 0.6);
  EXPECT_LT(offers[0].least_chance, 1);
  leave_room_for_sure_drafts(offers, 12);
  EXPECT_EQ(offers[0].count, 4);
  EXPECT_EQ(offers[1].count, 0);
  EXPECT_EQ(offers[2].count, 5);
}

TEST(DraftBudget, DraftsOfTheUsualUncertaintyReachTheirCount) {
  DraftOffer offer = {.most = 2, .rate = 0.6};
  choose_draft_counts({&offer, 1}, costs_of(3, 0.05), 12);
  ASSERT_EQ(offer.count, 2);
  // The chance of the first draft, at which the second is made.
  EXPECT_LT(offer.least_chance, 0.6);
}

TEST(DraftBudget, ASequenceThatFailedTriesAgainInTime) {
  Acceptance acceptance;
  int drafted_steps = 0;
  int last_drafted_step = 0;
  for (int step = 0; step < 1000; ++step) {
    const int drafts = total_drafts(acceptance.rate(), costs_of(6, 0.1));
    acceptance.note(std::vector<float>(drafts), 0);
    if (drafts == 0) continue;
    ++drafted_steps;
    last_drafted_step = step;
  }
  EXPECT_LT(drafted_steps, 250);
  EXPECT_GT(last_drafted_step, 950);
}

}  // namespace
}  // namespace octavo
