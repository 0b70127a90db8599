cmake_minimum_required(VERSION 3.20...3.28 FATAL_ERROR)

project(KernelMed)

# The extensions index and Utilities/build_archive.py read these as quoted literals.
set(EXTENSION_HOMEPAGE "https://github.com/OWNER/SlicerKernelMed")
set(EXTENSION_CONTRIBUTORS "KernelMed contributors")
set(EXTENSION_DESCRIPTION "Measures brain tissues in MRI and infant head shape, and trains validated classifiers for Alzheimer's disease, bone lesions and Pap cells. Research software, not a medical device.")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/OWNER/SlicerKernelMed/main/KernelMed.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/OWNER/SlicerKernelMed/main/docs/images/KFCMSegment.png")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Ships every file of the calling folder, so that none works from source and is missing once installed.
macro(kernelmed_module name)
  file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "*")
  list(FILTER resources EXCLUDE REGEX "(^|/)(\\.|__pycache__/|CMakeLists\\.txt$)")
  set(scripts ${resources})
  list(FILTER scripts INCLUDE REGEX "\\.py$")
  list(FILTER resources EXCLUDE REGEX "\\.py$")
  slicerMacroBuildScriptedModule(NAME ${name} SCRIPTS ${scripts} RESOURCES ${resources})
  if(BUILD_TESTING AND NOT "${name}" STREQUAL "KernelMedCommon")
    slicer_add_python_unittest(SCRIPT ${name}.py)
  endif()
endmacro()

add_subdirectory(KernelMedCommon)
add_subdirectory(KFCMSegment)
add_subdirectory(RelativeLMC)
add_subdirectory(CraneoClassify)
add_subdirectory(MultimodalAD)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
