# Writes OUTPUT, a source file holding the files FILES under ROOT, so that presets travel inside the program.
set(entries "")
foreach(name IN LISTS FILES)
  file(READ ${ROOT}/${name} text)
  string(APPEND entries "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"model/base/bundled.h\"

std::span<const meshwright::BundledFile> meshwright::bundled_files() {
  static constexpr BundledFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
