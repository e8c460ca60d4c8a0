#include "sim/code/imports.hpp"

#include <llvm/Object/ELFObjectFile.h>

namespace tdm::sim {

std::vector<std::string> imported_symbols(const std::string& path) {
  using namespace llvm::object;
  const auto file = llvm::expectedToOptional(ObjectFile::createObjectFile(path));
  const auto* elf = file ? llvm::dyn_cast<ELFObjectFileBase>(file->getBinary()) : nullptr;
  if (elf == nullptr) return {};
  std::vector<std::string> names;
  for (const ELFSymbolRef& symbol : elf->getDynamicSymbolIterators()) {
    const auto flags = llvm::expectedToOptional(symbol.getFlags());
    const auto name = llvm::expectedToOptional(symbol.getName());
    if (flags && name && (*flags & SymbolRef::SF_Undefined) != 0) names.push_back(name->str());
  }
  return names;
}

}  // namespace tdm::sim
