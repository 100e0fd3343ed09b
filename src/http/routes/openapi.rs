//! Generates the OpenAPI document of the public routes from their annotations.

use utoipa::OpenApi;

use super::{articles, boards, health, ranking};

#[derive(OpenApi)]
#[openapi(paths(
    ranking::get_ranking,
    boards::list_boards,
    articles::get_article,
    health::get_liveness,
    health::get_readiness
))]
struct Api;

pub fn render_openapi_document() -> String {
    let mut api = Api::openapi();
    api.info.license = None;
    let mut json = serde_json::json!(api);
    // The macros cannot express that an empty value means absent, or that an integer is unbounded.
    let parameters = json["paths"]["/ranking"]["get"]["parameters"].as_array_mut();
    for parameter in parameters.into_iter().flatten() {
        parameter["allowEmptyValue"] = true.into();
        parameter["schema"].as_object_mut().map(|schema| schema.remove("format"));
    }
    json.to_string()
}
