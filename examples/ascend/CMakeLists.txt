cmake_minimum_required(VERSION 3.16)
project(normalize CXX)

find_package(OpsmithACL REQUIRED HINTS $ENV{ASCEND_TOOLKIT_HOME})

add_executable(normalize main.cpp)
target_compile_features(normalize PRIVATE cxx_std_11)
target_link_libraries(normalize PRIVATE Opsmith::acl)
