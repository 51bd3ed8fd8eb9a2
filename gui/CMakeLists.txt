find_package(Boost CONFIG REQUIRED COMPONENTS program_options)
find_package(OpenGL REQUIRED)
find_package(imgui CONFIG REQUIRED)
find_library(IMPLOT_LIBRARY implot REQUIRED)

# It redraws a few times a second at most, so a short compile is worth more than fast code.
add_compile_options(-O1)

file(GLOB model CONFIGURE_DEPENDS model/*.cpp)
add_library(hotrow_dashboard_model STATIC ${model})
target_include_directories(hotrow_dashboard_model
  PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/libcache/include)
target_link_libraries(hotrow_dashboard_model PUBLIC hotrow::admin_client)

file(GLOB view CONFIGURE_DEPENDS view/*.cpp)
add_executable(hotrow-dashboard main.cpp ${view})
target_link_libraries(hotrow-dashboard
  PRIVATE hotrow_dashboard_model imgui::imgui ${IMPLOT_LIBRARY} OpenGL::GL Boost::program_options)
install(TARGETS hotrow-dashboard)

# The typeface goes into the program, which then looks the same on any machine.
foreach(weight IN ITEMS Regular Medium)
  find_file(HOTROW_FONT_${weight} Roboto-${weight}.ttf REQUIRED
    PATH_SUFFIXES fonts share/fonts/truetype/roboto/unhinted/RobotoTTF)
  set_property(SOURCE view/theme.cpp APPEND PROPERTY
    COMPILE_DEFINITIONS FONT_${weight}="${HOTROW_FONT_${weight}}")
endforeach()
