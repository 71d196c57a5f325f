octavo_library(octavo_engine PUBLIC octavo_draft PRIVATE octavo_profile OpenSSL::Crypto)
