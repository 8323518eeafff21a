# Run as the wheel is installed. The loader goes by name, so under their own names our libraries
# would be mixed with any other ONNX or protobuf in the process.
set(package ${CMAKE_INSTALL_PREFIX}/onnx_memopt)
file(GLOB names RELATIVE ${package}/libs ${package}/libs/*)

set(replacements)
set(files)
foreach(name IN LISTS names)
  file(REAL_PATH ${package}/libs/${name} file)
  cmake_path(GET file FILENAME real_name)
  list(APPEND replacements --replace-needed ${name} memopt-${real_name})
  if(IS_SYMLINK ${package}/libs/${name})
    list(APPEND links ${package}/libs/${name})
  else()
    list(APPEND files ${name})
  endif()
endforeach()
if(links)
  file(REMOVE ${links})
endif()

function(patch file rpath)
  execute_process(COMMAND ${patchelf} ${replacements} ${ARGN} ${file} COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${patchelf} --force-rpath --set-rpath ${rpath} ${file}
                  COMMAND_ERROR_IS_FATAL ANY)
endfunction()

foreach(name IN LISTS files)
  file(RENAME ${package}/libs/${name} ${package}/libs/memopt-${name})
  patch(${package}/libs/memopt-${name} $ORIGIN --set-soname memopt-${name})
endforeach()
patch(${package}/${module} $ORIGIN/libs)
