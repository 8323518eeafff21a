# Joins the report's page, style and scripts into one string in memopt_report.
block()
  set(folder ${PROJECT_SOURCE_DIR}/onnx_memopt/report/html_page)
  set(parts page.html page.css model.js plot.js panels.js controls.js)
  foreach(part IN LISTS parts)
    file(READ ${folder}/${part} ${part})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${part})
  endforeach()
  string(CONFIGURE "${page.html}" page @ONLY)
  file(CONFIGURE OUTPUT html_page.cc @ONLY CONTENT [[
#include "onnx_memopt/report/html.h"
const char* const onnx_memopt::kHtmlPage = R"page(@page@)page";
]])
  target_sources(memopt_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/html_page.cc)
endblock()
