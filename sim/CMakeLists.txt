find_package(SQLiteCpp REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(ZLIB REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)

meshwright_library(meshwright_sim)
target_link_libraries(meshwright_sim PUBLIC meshwright_model PRIVATE SQLiteCpp Eigen3::Eigen ZLIB::ZLIB ${ZSTD_LIBRARY} ${XXHASH_LIBRARY})
