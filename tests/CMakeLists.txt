include(GoogleTest)
add_subdirectory(device)
