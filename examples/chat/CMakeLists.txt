cmake_minimum_required(VERSION 3.22)
project(chat LANGUAGES CXX)

find_package(octavo 0.1 REQUIRED)

add_executable(chat chat.cpp)
target_link_libraries(chat PRIVATE octavo::octavo)
