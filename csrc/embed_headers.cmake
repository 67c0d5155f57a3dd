# Writes OUTPUT, which defines embedded_headers() of core/runtime_compiler.h, from the HEADERS that
# are named relative to the working directory.
set(entries "")
foreach(header IN LISTS HEADERS)
  file(READ "${header}" text)
  string(APPEND entries "{\"${header}\", R\"header(${text})header\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"core/runtime_compiler.h\"
std::span<const tensorad::EmbeddedHeader> tensorad::embedded_headers() {
static constexpr EmbeddedHeader kHeaders[] = {\n${entries}};
return kHeaders;
}
")
