octavo_library(octavo_server PUBLIC octavo_embed octavo_http
               PRIVATE octavo_image octavo_text Boost::headers OpenSSL::Crypto PkgConfig::prometheus)

# The chat page's files become string literals for chat_page.cpp.
foreach(name index.html chat.css chat.js render.js server.js turn.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  file(READ page/${name} contents)
  file(CONFIGURE OUTPUT page/${name}.inc CONTENT "R\"page(@contents@)page\"\n" @ONLY)
endforeach()
set_source_files_properties(chat_page.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
