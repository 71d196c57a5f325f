// The tree of a parsed template.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/jinja/value.h"

namespace octavo::jinja {

enum class ExpressionKind {
  kLiteral,      // `literal`
  kVariable,     // `name`
  kList,         // the items
  kTuple,        // the items
  kDict,         // keys and values in turn
  kAttribute,    // the object; `name`
  kItem,         // the object and the key
  kSlice,        // the object, start, stop and step
  kCall,         // the callee and the arguments
  kFilter,       // the subject and the arguments; `name`
  kTest,         // the subject and the arguments; `name`
  kNot,          // the operand
  kSign,         // the operand; `name` is + or -
  kAnd,          // two operands
  kOr,           // two operands
  kArithmetic,   // two operands; `name` is the operator
  kComparison,   // two or more operands; `labels` are the operators between them
  kConditional,  // the condition, the value if true, and perhaps the value if false
  kBody,         // the text of the enclosing `set` or `filter` block
};

struct Expression {
  ExpressionKind kind = ExpressionKind::kLiteral;
  int line = 0;
  int depth = 0;
  std::string name;
  Value literal;
  // What they are stands beside each kind.
  std::vector<Expression> operands;
  // In a call, the names of the last arguments.
  std::vector<std::string> labels;
};

enum class StatementKind {
  kPrint,     // `value`
  kIf,        // `branches`, `otherwise`
  kFor,       // `target`, `value`, `condition`, `body`, `otherwise`
  kSet,       // `target`, `value`
  kSetBlock,  // `target`, `value`, `body`
  kFilter,    // `value`, `body`
  kMacro,     // `name`, `parameters`, `body`
  kBreak,
  kContinue,
};

struct Statement;
using Block = std::vector<Statement>;

struct Branch {
  Expression condition;
  Block body;
};

struct Parameter {
  std::string name;
  std::optional<Expression> fallback;
};

struct Statement {
  StatementKind kind = StatementKind::kPrint;
  int line = 0;
  std::string name;
  // A variable, a namespace's attribute or a tuple of targets.
  Expression target;
  Expression value;
  std::optional<Expression> condition;
  std::vector<Branch> branches;
  std::vector<Parameter> parameters;
  Block body;
  Block otherwise;
};

}  // namespace octavo::jinja
