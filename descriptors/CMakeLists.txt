add_library(tdm_descriptors STATIC check.cpp file.cpp map.cpp pasted_words.cpp)
target_link_libraries(tdm_descriptors PUBLIC tdm_io)
