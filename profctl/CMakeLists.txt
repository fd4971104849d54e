file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(profctl ${sources})
target_link_libraries(profctl PRIVATE protocol analysis exporters trace shm ${CMAKE_DL_LIBS})
