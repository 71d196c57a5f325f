# `cpack` makes two Debian packages: octavo and liboctavo-dev.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Octavo authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Hugging Face language models in 8 bits")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_COMPONENT_PROGRAM_GROUP main)
set(CPACK_COMPONENT_DEBIAN_GROUP main)

set(CPACK_DEBIAN_MAIN_PACKAGE_NAME octavo)
set(CPACK_DEBIAN_MAIN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_MAIN_DESCRIPTION
    "Quantizes a model, shows what that cost in quality, and serves it over the\nOpenAI API.")
set(CPACK_DEBIAN_MAIN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS ca-certificates)
# These are opened at run time, and only for several ranks or a GPU.
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS "mpich, ocl-icd-libopencl1")
set(CPACK_DEBIAN_MAIN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/debian/conffiles)

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME liboctavo-dev)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The C++ header, the static library and its CMake package.")
string(JOIN ", " CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS ca-certificates libcurl4-openssl-dev libfmt-dev
       libhwy-dev libpcre2-dev libsimdjson-dev libspdlog-dev libssl-dev libutf8proc-dev pkg-config)

include(CPack)
