# pip cannot install C++ libraries, so a build from source says at once which are missing.
set(missing)
foreach(entry libfmt-dev:fmt/core.h libcli11-dev:CLI/CLI.hpp nlohmann-json3-dev:nlohmann/json.hpp
        libyaml-cpp-dev:yaml-cpp/yaml.h libsqlitecpp-dev:SQLiteCpp/Database.h libsqlite3-dev:sqlite3.h libzstd-dev:zstd.h
        libxxhash-dev:xxhash.h libeigen3-dev:Eigen/Core libgloo-dev:gloo/context.h libopenblas-dev:cblas.h
        libpugixml-dev:pugixml.hpp libdeflate-dev:libdeflate.h libtomlplusplus-dev:toml++/toml.h zlib1g-dev:zlib.h)
  string(REPLACE ":" ";" entry ${entry})
  list(GET entry 0 package)
  list(GET entry 1 header)
  unset(folder)
  find_path(folder ${header} PATH_SUFFIXES eigen3 openblas NO_CACHE)
  if(NOT folder)
    string(APPEND missing " ${package}")
  endif()
endforeach()
if(missing)
  message(FATAL_ERROR "Building meshwright from source needs C++ libraries that are not installed. On Debian or Ubuntu:\n"
                      "  sudo apt-get install${missing}\n"
                      "Or install the wheel that `./dev package` makes, which needs none of them.")
endif()
