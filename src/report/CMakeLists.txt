octavo_module(report octavo_engine)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/html)
file(GLOB_RECURSE assets CONFIGURE_DEPENDS RELATIVE ${root} html/*.css html/*.js)
octavo_embed(octavo_report report/html/page.h octavo::page_assets ${root} ${assets})
