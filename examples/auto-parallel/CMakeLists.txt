cmake_minimum_required(VERSION 3.22)
project(auto-parallel LANGUAGES CXX)

find_package(Prof REQUIRED CONFIG)

add_executable(auto-parallel-opt AutoParallel.cpp)
target_link_libraries(auto-parallel-opt PRIVATE Prof::AutoShard Prof::Frontend)
