#ifndef KILN_COMPILER_GLOW_HEADER_H_
#define KILN_COMPILER_GLOW_HEADER_H_

#include <string>

#include "compiler/glow/flags.h"
#include "compiler/glow/layout.h"

namespace kiln::glow {

std::string Header(const Layout& layout, const Flags& flags);

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_HEADER_H_
