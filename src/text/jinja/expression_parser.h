#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace octavo::jinja {

// A cursor over tokens that reads expressions, with Jinja's precedence. Faults throw an InputError;
// they lie at line().
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(size_t ahead = 0) const;
  Token take();
  int line() const { return peek().line; }
  // These three are about names and symbols.
  bool is_at(std::string_view text, size_t ahead = 0) const;
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string expect_name();
  [[noreturn]] void fail_expecting(std::string_view wanted) const;
  int& nesting() { return nesting_; }

  using Rule = Expression (ExpressionParser::*)();
  // One `item`, or a tuple of several without brackets.
  Expression parse_tuple(Rule item);
  Expression parse_expression();
  // Stops before an `if`, which belongs to the statement.
  Expression parse_or();
  // What a `for` or a `set` assigns to.
  Expression parse_target();
  // Reads what follows a `|`.
  Expression parse_filter(Expression subject);

 private:
  Expression node(ExpressionKind kind, std::string name = {}) const;
  Expression parse_chain(ExpressionKind kind, std::initializer_list<std::string_view> operators,
                         Rule operand);
  Expression parse_and();
  Expression parse_not();
  Expression parse_comparison();
  Expression parse_sum();
  Expression parse_concatenation();
  Expression parse_product();
  Expression parse_power();
  Expression parse_filtered();
  Expression parse_signed();
  Expression parse_postfix();
  Expression parse_primary();
  Expression parse_number();
  Expression parse_name();
  Expression parse_items(ExpressionKind kind, std::string_view closing);
  Expression parse_subscript(Expression object);
  Expression parse_test(Expression subject);
  void parse_arguments(Expression& call);
  Expression literal(Value value) const;

  std::vector<Token> tokens_;
  size_t next_ = 0;
  int nesting_ = 0;
};

}  // namespace octavo::jinja
