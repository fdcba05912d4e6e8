#include "compiler/importer/node_view.h"
#include "compiler/importer/ops/operators.h"

namespace kiln::importer {
namespace {

// What an absent optional of this type holds.
absl::StatusOr<Item> Placeholder(GraphBuilder& b, const DeclaredType& type) {
  if (!type.dtype) return absl::UnimplementedError(type.problem);
  if (type.kind == Port::Kind::kSequence) return Item::OfList(*type.dtype, {});
  if (type.kind != Port::Kind::kTensor) {
    return Invalid("an optional cannot hold ", ToString(type));
  }
  const Shape shape(type.shape ? type.shape->size() : 0, 0);
  return Item::OfTensor(b.Fill(shape, Zero(b, *type.dtype)));
}

absl::Status Optional(OpContext& op) {
  Item item = op.node().input(0);
  if (item.present) return Invalid("an optional cannot hold another");
  if (!item.exists()) {
    const Attribute* type = op.node().attribute("type");
    if (type == nullptr) return Invalid("it needs an input or a type");
    KILN_ASSIGN_OR_RETURN(item, Placeholder(op.b, *type->type));
  }
  item.present = op.b.Fill({}, Expr::Bool(op.has_input(0)));
  return op.node().SetOutput(0, item);
}

absl::Status OptionalHasElement(OpContext& op) {
  const Item& item = op.node().input(0);
  return op.SetOutput(0, item.present
                             ? item.present
                             : op.b.Fill({}, Expr::Bool(item.exists())));
}

absl::Status OptionalGetElement(OpContext& op) {
  Item item = op.node().input(0);
  if (item.present) {
    KILN_RETURN_IF_ERROR(
        op.b.Require(item.present(Index{}), "the optional has no value"));
    item.present = {};
  }
  return op.node().SetOutput(0, item);
}

constexpr Operator kOperators[] = {
    {.name = "Optional", .lower = Optional, .takes_containers = true},
    {.name = "OptionalGetElement",
     .lower = OptionalGetElement,
     .takes_containers = true},
    {.name = "OptionalHasElement",
     .lower = OptionalHasElement,
     .takes_containers = true},
};

}  // namespace

absl::Span<const Operator> OptionalOperators() { return kOperators; }

}  // namespace kiln::importer
