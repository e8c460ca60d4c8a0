#include "gemm/compile/compiler.hpp"

#include <unistd.h>

#include <iomanip>
#include <sstream>

#include "build_settings.hpp"
#include "gemm/compile/diagnostics.hpp"
#include "gemm/compile/runtime_calls.hpp"
#include "gemm/io/file.hpp"
#include "gemm/io/process.hpp"
#include "tdm/error.hpp"

namespace tdm::compile {
namespace {

using words = std::vector<std::string>;

words& operator+=(words& list, const words& more) {
  list.insert(list.end(), more.begin(), more.end());
  return list;
}

std::string variable(const char* name, const char* otherwise = "") {
  const char* const value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

/// Splits at spaces. Double quotes around a word keep the spaces in it.
words words_of(const std::string& text) {
  words all;
  std::istringstream rest(text);
  for (std::string word; rest >> std::quoted(word);) all.push_back(word);
  return all;
}

bool is_program(const fs::path& file) {
  std::error_code absent;
  return fs::is_regular_file(file, absent) && access(file.c_str(), X_OK) == 0;
}

/// The first of these that is a program. A name with no slash is looked for on the PATH.
fs::path first_program(const words& names) {
  for (const std::string& name : names) {
    if (name.find('/') != std::string::npos && is_program(name)) return fs::absolute(name);
    std::istringstream path(name.find('/') == std::string::npos ? variable("PATH") : "");
    for (std::string folder; std::getline(path, folder, ':');) {
      if (!folder.empty() && is_program(fs::path(folder) / name))
        return fs::absolute(fs::path(folder) / name);
    }
  }
  return {};
}

fs::path clang_of_the_build() {
  return first_program({installation_root() / built::hip_compiler_from_build, built::hip_compiler});
}

/// Runs a command in `folder`, and returns what it printed. `product` is the file that it must
/// make.
std::string run_in(const fs::path& folder, const words& command, const char* product,
                   bool outlasts_ctrl_c) {
  io::write_file(folder / "output", "");
  // The simulator or a sanitizer may be preloaded into this process, but must not be into a
  // compiler.
  const io::process_result ended =
      io::run_process({.command = command,
                       .environment = {{"LD_PRELOAD", ""}, {"TMPDIR", "."}, {"LC_ALL", "C"}},
                       .output_file = folder / "output",
                       .folder = folder,
                       .status_may_be_lost = true,
                       .own_process_group = outlasts_ctrl_c});
  std::string said = io::read_file(folder / "output");
  if (ended.status != 0 || !fs::exists(folder / product))
    throw invalid_argument(first_error(said, fs::path(command[0]).filename(), ended.status));
  return said;
}

/// Links a folder into the working one. Every path that a compiler sees is then a plain, relative
/// name: none reaches the code's line tables, nor the shell through which nvcc runs its steps.
std::string linked(const fs::path& folder, const fs::path& target, const std::string& name) {
  fs::create_directories((folder / name).parent_path());
  fs::create_symlink(fs::absolute(target), folder / name);
  return name;
}

/// Where the headers are. This and `clang_setup` do what cmake/tdmKernels.cmake does for a build.
words include_flags(architecture target, const fs::path& folder) {
  words flags;
  for (const fs::path& headers : header_folders())
    flags.push_back("-I" + linked(folder, headers, flags.empty() ? "include" : "gemm/include"));
  flags.emplace_back("-Iinclude/tdm/stand_in");
  const auto add_system = [&](const fs::path& headers, const char* name) {
    if (std::error_code absent;
        fs::is_directory(headers, absent) && !fs::equivalent(headers, "/usr/include", absent))
      flags += {"-isystem", linked(folder, headers, name)};
  };
  if (target != architecture::sm_90) {
    const bool kept = fs::exists(fs::path(built::hip_include) / "hip/hip_runtime_api.h");
    add_system(kept ? fs::path(built::hip_include) : installation_root() / "lib/tdm/include",
               "runtime");
  }
  add_system(built::hana_include, "hana");
  return flags;
}

/// What this particular clang needs, to compile and to link.
words clang_setup(const fs::path& compiler, const fs::path& folder) {
  words flags;
  const fs::path own = fs::canonical(compiler).parent_path();
  if (fs::exists(own / "../conda-meta") && !fs::exists(own / "x86_64-conda-linux-gnu-g++"))
    flags += {"--no-default-config", "--sysroot=/", "--gcc-toolchain=/usr"};
  const fs::path lender = "/usr/lib/llvm-22/bin";
  if (!fs::exists(own / "ld.lld") && fs::exists(lender / "ld.lld")) {
    for (const std::string tool : {"lld", "ld.lld", "clang-offload-bundler"})
      linked(folder, lender / tool, "linker/" + tool);
    flags += {"-Blinker", "--no-offload-new-driver"};
  }
  if (compiler == clang_of_the_build())
    flags.push_back("-DTDM_COMPILER_HAS_WORKAROUNDS=" +
                    std::to_string(int{built::hip_compiler_has_workarounds}));
  return flags += {"-Wno-unused-command-line-argument"};
}

/// C source that defines each of the runtime's calls as an indirect function. The dynamic loader
/// resolves those before it runs the constructors that register the kernels.
std::string runtime_forwarding(architecture target) {
#define TDM_LISTED(name) "CALL(" #name ")\n"
  const char* const calls = target == architecture::sm_90 ? TDM_RUNTIME_CALLS_hopper(TDM_LISTED)
                                                          : TDM_RUNTIME_CALLS_gfx1250(TDM_LISTED);
#undef TDM_LISTED
  return std::string(
             "static volatile struct { char marker[24]; void* (*find)(const char*); } loader = "
             "{\"") +
         finder_marker +
         "\", 0};\n"
         "#define CALL(name) static void (*find_##name(void))(void) { return (void "
         "(*)(void))loader.find(#name); } "
         "__attribute__((visibility(\"hidden\"), ifunc(\"find_\" #name))) void name(void);\n" +
         calls;
}

std::string text_of(std::span<const keyed_source> batch, const fs::path& folder) {
  const source& first = batch.front().what;
  std::string text = first.prologue;
  if (!first.file.empty()) {
    const fs::path file = fs::absolute(first.file);
    if (file.filename().string().find_first_of("\"\\\n$`") != std::string::npos)
      throw range_error("the file's name", io::quoted(file.filename().string()),
                        "free of quotes, backslashes and dollar signs");
    text += "\n#include \"" + linked(folder, file.parent_path(), user_folder) + "/" +
            file.filename().string() + "\"\n";
  }
  for (const keyed_source& each : batch) {
    text += "\nextern \"C\" __attribute__((visibility(\"default\"))) const void* " +
            symbol_of(each.key) + "() {\n  return reinterpret_cast<const void*>(" +
            each.what.function + ");\n}\n";
  }
  return text;
}

}  // namespace

std::vector<std::string> code_flags(architecture target) {
  const bool hopper = target == architecture::sm_90;
  // Line tables change no instruction, and let the simulator name source lines.
  words flags = hopper ? words{"-x",
                               "cu",
                               "-std=c++20",
                               "-O2",
                               "-gencode=arch=compute_90a,code=sm_90a",
                               "-Xcompiler=-fPIC,-fvisibility=hidden"}
                       : words{"-x",
                               "hip",
                               "-std=c++20",
                               "-O2",
                               std::string("--offload-arch=") + name_of(target),
                               "-fPIC",
                               "-fvisibility=hidden",
                               "-nogpulib",
                               "-nogpuinc",
                               "-fno-offload-lto",
                               "-D__HIP_PLATFORM_AMD__",
                               "-include",
                               "cstdlib",
                               "-include",
                               "hip/hip_runtime_api.h",
                               "-Xarch_device",
                               "-gline-tables-only",
                               "-fdebug-compilation-dir=.",
                               std::string("-ffile-prefix-map=./") + user_folder + "/="};
  return flags += words_of(hopper ? variable("TDM_CUDA_FLAGS", built::cuda_flags)
                                  : variable("TDM_HIP_FLAGS", built::hip_flags));
}

std::vector<std::string> flags_from_environment(architecture target) {
  return words_of(target == architecture::sm_90
                      ? variable("NVCC_PREPEND_FLAGS") + " " + variable("NVCC_APPEND_FLAGS")
                      : variable("CCC_OVERRIDE_OPTIONS"));
}

fs::path find_compiler(architecture target) {
  const bool hopper = target == architecture::sm_90;
  if (const std::string named = variable(hopper ? "TDM_CUDA_COMPILER" : "TDM_HIP_COMPILER");
      !named.empty())
    return first_program({named});
  if (hopper)
    return first_program(
        {built::cuda_compiler, variable("CUDA_HOME", "/usr/local/cuda") + "/bin/nvcc", "nvcc"});
  return first_program({clang_of_the_build(),
                        variable("ROCM_PATH", "/opt/rocm") + "/bin/amdclang++", "amdclang++",
                        "clang++-24", "clang++-23", "clang++-22"});
}

std::string ask_version(const fs::path& compiler, const fs::path& folder) {
  std::istringstream lines(run_in(folder, {compiler, "--version"}, "output", true));
  std::string version;
  for (std::string line; std::getline(lines, line);) {
    if (line.find(": /") == std::string::npos) version += line + '\n';
  }
  return version;
}

std::string build_module(const fs::path& compiler, architecture target,
                         std::span<const keyed_source> batch, const fs::path& folder,
                         bool outlasts_ctrl_c) {
  const bool hopper = target == architecture::sm_90;
  io::write_file(folder / "kernels.hip", text_of(batch, folder));
  io::write_file(folder / "runtime.c", runtime_forwarding(target));
  words command{compiler};
  if (!hopper) command += clang_setup(compiler, folder);
  words linking = command;

  // Our headers come first, since a folder in the user's flags may hold those of another release.
  command += include_flags(target, folder);
  command += code_flags(target);
  run_in(folder, command += {"-c", "kernels.hip", "-o", "kernels.o"}, "kernels.o", outlasts_ctrl_c);

  // With no undefined symbol allowed, a runtime call that is not forwarded is an error here.
  linking += hopper ? words{"-arch=sm_90a",     "--cudart=none",
                            "--cudadevrt=none", "--no-device-link",
                            "-Xcompiler=-fPIC", "-Xlinker=--no-undefined,-Bsymbolic,--strip-debug",
                            "kernels.o",        "runtime.c"}
                    : words{"-fPIC",     "-Wl,--no-undefined,-Bsymbolic,--strip-debug",
                            "kernels.o", "-x",
                            "c",         "runtime.c"};
  run_in(folder, linking += {"-shared", "-o", "module.so"}, "module.so", outlasts_ctrl_c);
  return io::read_file(folder / "module.so");
}

}  // namespace tdm::compile
