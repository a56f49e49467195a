"""What a cell of the grid may be named after: common things, and what they stand on or among."""

SUBJECTS = tuple(
    name.replace("_", " ")
    for name in """
    man woman boy girl baby old_person couple crowd face hand leg athlete musician worker
    dog cat horse cow sheep bird duck elephant bear zebra giraffe monkey fish insect
    shirt jacket dress suit pair_of_trousers swimsuit uniform costume hat helmet pair_of_glasses
    shoe bag umbrella watch necklace
    ball flying_disc racket bat skateboard surfboard skier snowboard kite toy stick rope swing
    slide guitar microphone camera book flag sign
    bicycle motorcycle car truck bus train boat ship aeroplane
    table chair sofa bed shelf lamp screen computer phone clock vase box tool machine bottle cup
    plate knife oven refrigerator sink toilet
    fruit vegetable sandwich pizza cake meal drink
    house building roof tower bridge wall window door staircase floor ceiling fence bench tent
    statue street road pavement railway runway car_park sports_field swimming_pool harbour
    sky cloud sunset night fire mountain rock lawn field farmland forest tree bush flower
    dirt_patch desert beach sea wave lake river snowfield
    drawing chart map page_of_text medical_scan microscope_slide pattern plain_background
    """.split()  # noqa: SIM905
)
